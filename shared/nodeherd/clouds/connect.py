import time

from nodeherd.clouds.cloud import Cloud
from nodeherd.clouds.settings import CloudSettings
from nodeherd.model.errors import BadInput


def connect_cloud(settings: CloudSettings) -> Cloud:
    """Checks the settings and prepares clients, but calls nothing. Raises BadInput."""
    if problems := settings.problems_to_connect():
        raise BadInput(*problems)
    # Imported late, so that a process pays only for the SDK that it uses.
    from nodeherd.clouds.aws import AwsCloud
    from nodeherd.clouds.aws.boto import BotoApi

    return AwsCloud(settings, BotoApi(), time.time)
