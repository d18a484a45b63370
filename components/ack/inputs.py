"""How an AckConfig travels to a step: plain settings that previews show, and secrets apart."""

from typing import Any

from pydantic import BaseModel, SecretStr, ValidationError

from kubeup.ack.config import AckConfig
from kubeup.config.explain import explain, leaves
from kubeup.errors import ConfigError
from kubeup.step.call import Call


def reveal(secret: Any) -> Any:
    """A secret's text. None and Outputs pass."""
    return secret.get_secret_value() if isinstance(secret, SecretStr) else secret


def split(model: BaseModel) -> tuple[dict[str, Any], dict[str, Any]]:
    """(settings, secrets), without defaults. Unlike `model_dump`, this lets Outputs through."""
    settings: dict[str, Any] = {}
    secrets: dict[str, Any] = {}
    for name, field in type(model).model_fields.items():
        key, value = field.alias or name, getattr(model, name)
        if value == field.default:
            continue
        if SecretStr in leaves(field.annotation):
            secrets[key] = reveal(value)
        elif isinstance(value, BaseModel):
            settings[key], secrets[key] = split(value)
        elif key == "hosts":
            settings[key] = {host: split(entry)[0] for host, entry in value.items()}
        else:
            settings[key] = value
    return settings, {key: value for key, value in secrets.items() if value != {}}


def config_of(call: Call) -> AckConfig:
    """Validates again, because only now are Outputs known."""
    data = {key: value for key, value in call.settings.items() if key not in ("owner", "roster")}
    for key, value in call.secrets.items():
        data[key] = data[key] | value if isinstance(value, dict) else value
    try:
        return AckConfig.model_validate(data)
    except ValidationError as failure:
        raise ConfigError(explain(AckConfig, failure)) from None
