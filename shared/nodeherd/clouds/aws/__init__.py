"""Auto Scaling groups."""

from nodeherd.clouds.aws.cloud import AwsCloud

__all__ = ["AwsCloud"]
