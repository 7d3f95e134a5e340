from nodeherd.clouds.aws.api import AwsError


class ReplyLost(AwsError):
    """The call was carried out. Over HTTP, the connection closes with no answer."""

    def __init__(self) -> None:
        super().__init__("ReplyLost", "The connection closed before the reply.", 504)


def invalid(message: str) -> AwsError:
    """Auto Scaling has one code for nearly every refusal."""
    return AwsError("ValidationError", message)
