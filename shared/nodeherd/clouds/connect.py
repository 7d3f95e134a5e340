"""From settings to a cloud. SDKs are imported late, so a process pays only for its own."""

import os
import time

from nodeherd.clouds.cloud import Cloud
from nodeherd.clouds.settings import CloudSettings
from nodeherd.model.errors import BadInput


def connect_cloud(settings: CloudSettings) -> Cloud:
    """Checks the settings and prepares clients, but asks the cloud nothing. Raises BadInput."""
    if problems := settings.problems_to_connect():
        raise BadInput(*problems)
    return _connect_gce(settings) if settings.cloud_provider == "gce" else _connect_aws(settings)


def _connect_aws(settings: CloudSettings) -> Cloud:
    from nodeherd.clouds.aws import AwsCloud
    from nodeherd.clouds.aws.boto import BotoApi

    return AwsCloud(settings, BotoApi(), time.time)


def _connect_gce(settings: CloudSettings) -> Cloud:
    from nodeherd.clouds.gce import GceCloud
    from nodeherd.clouds.gce.rest import RestApi

    has_key_file = os.environ.get("GOOGLE_APPLICATION_CREDENTIALS")
    if settings.gce_endpoint and not (settings.gce_token or has_key_file):
        # The machine's own identity is never sent to another address.
        raise BadInput("--gce-endpoint needs --gce-token or GOOGLE_APPLICATION_CREDENTIALS")
    return GceCloud(settings, RestApi(settings.gce_endpoint, settings.gce_token), time.time)
