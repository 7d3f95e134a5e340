"""botocore's descriptions of the APIs, which drive validation and the wire format."""

from functools import cache
from typing import Any, TypeAlias

import botocore.session
from botocore.validate import ParamValidator

from nodeherd.clouds.aws.api import AwsError
from nodeherd_lab.faults import Document

# botocore has no type annotations.
ServiceModel: TypeAlias = Any
OperationModel: TypeAlias = Any
Shape: TypeAlias = Any


@cache
def service_model(service: str) -> ServiceModel:
    return botocore.session.Session().get_service_model(service)


def operation_model(service: str, operation: str) -> OperationModel:
    model = service_model(service)
    if operation not in model.operation_names:
        raise AwsError("InvalidAction", f"The action {operation} is not valid for this service.")
    return model.operation_model(operation)


def validate(service: str, operation: str, params: Document) -> None:
    report = ParamValidator().validate(params, operation_model(service, operation).input_shape)
    if report.has_errors():
        raise bad_parameter(service, report.generate_report())


def bad_parameter(service: str, message: str) -> AwsError:
    return AwsError("InvalidParameterValue" if service == "ec2" else "ValidationError", message)
