"""The one call of EKS that describes a managed node group."""

from copy import deepcopy

from nodeherd.clouds.aws.api import AwsError
from nodeherd_lab.aws.account import Account
from nodeherd_lab.faults import Document


def describe_nodegroup(account: Account, params: Document) -> Document:
    name = params["nodegroupName"]
    if name not in account.eks_nodegroups:
        raise AwsError("ResourceNotFoundException", f"No node group found for name: {name}.", 404)
    return {"nodegroup": params | deepcopy(account.eks_nodegroups[name])}


OPERATIONS = (describe_nodegroup,)
