"""The errors that the readers share."""

from effectd.errors import Code, EffectdError, quoted


def refusal(detail: str) -> EffectdError:
    """The error for a model that cannot be imported. `detail` names the cause and the fix."""
    return EffectdError(Code.INVALID_MODEL, detail)


def unsupported(library: str, option: str, value: object, fix: str) -> EffectdError:
    """The error for a training option whose predictions cannot be reproduced exactly."""
    return refusal(f"{library}'s {option} {quoted([value])} is not supported. {fix}")


def require(condition: object) -> None:
    """Checks something that holds in every file that a library writes. `import_model` reports a failure as damage."""
    if not condition:
        raise ValueError("the file contradicts itself")
