"""The base of every settings model."""

from collections.abc import Iterator
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from kubeup.config.fields import Name, Token
from kubeup.errors import ConfigError
from kubeup.once import once

Mistakes = Iterator[tuple[str, str]]


class Model(BaseModel):
    """camelCase in stack files, snake_case in Python; unknown keys are refused."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
        defer_build=True,
        ignored_types=(once,),
    )

    def mistakes(self) -> Mistakes:
        """Rules across fields: yields (key below this model, what is wrong and the fix)."""
        yield from ()

    @model_validator(mode="before")
    @classmethod
    def _blank_is_unset(cls, data: Any) -> Any:
        if isinstance(data, dict) and any(value is None for value in data.values()):
            # A blank unknown key stays, to be refused: YAML reads {count:3} as the blank key "count:3".
            known = {key for name, field in cls.model_fields.items() for key in (name, field.alias)}
            return {key: value for key, value in data.items() if value is not None or key not in known}
        return {} if data is None else data

    @model_validator(mode="after")
    def _refuse_mistakes(self) -> Self:
        if found := list(self.mistakes()):
            raise ConfigError(found)
        return self


class ClusterConfig(Model):
    """The keys that every topology has."""

    name: Name = Field(description="The cluster's name. Default: the stack's. It cannot change later.")
    reconcile: Token = Field(
        default="",
        description="Any new value makes the next `up` look at every machine again and undo drift.",
    )
