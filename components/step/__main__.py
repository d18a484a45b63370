"""Runs one step: settings from the environment, secrets from stdin, the result to stdout."""

import json
import os
import sys
from pkgutil import resolve_name

from kubeup.errors import KubeupError
from kubeup.step.call import PREFIX, Call, gather


def main(reference: str) -> None:
    previous = os.environ.get("PULUMI_COMMAND_STDOUT")
    call = Call(gather(os.environ), json.loads(sys.stdin.read() or "{}"), json.loads(previous or "null"))
    for name in [name for name in os.environ if name.startswith((PREFIX, "PULUMI_COMMAND_"))]:
        del os.environ[name]  # a previous result may be secret, and child processes need none of it
    try:
        result = resolve_name(reference)(call)
    except KubeupError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("interrupted; run the same command again to resume")
    print(json.dumps(result or {}, sort_keys=True, separators=(",", ":")))


if __name__ == "__main__":
    main(sys.argv[1])
