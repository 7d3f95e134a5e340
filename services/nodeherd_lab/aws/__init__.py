"""A simulated AWS account: Auto Scaling, and as much of EC2 and EKS as node groups need."""

from nodeherd.clouds.aws.api import AwsError
from nodeherd_lab.aws.errors import ReplyLost
from nodeherd_lab.aws.simulated import SimulatedAws

__all__ = ["AwsError", "ReplyLost", "SimulatedAws"]
