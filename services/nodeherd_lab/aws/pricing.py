"""The price list, for Linux on shared machines."""

import msgspec

from nodeherd_lab.aws.account import Account
from nodeherd_lab.aws.listing import Paging
from nodeherd_lab.aws.state import REGION
from nodeherd_lab.faults import Document

_PAGES = Paging("MaxResults", default=100, largest=100)
_ATTRIBUTES = {
    "regionCode": REGION,
    "operatingSystem": "Linux",
    "licenseModel": "No License required",
    "preInstalledSw": "NA",
    "tenancy": "Shared",
    "capacitystatus": "Used",
    "marketoption": "OnDemand",
}


def get_products(account: Account, params: Document) -> Document:
    wanted = {each["Field"]: each["Value"] for each in params.get("Filters", ())}
    listings = [
        _listing(attributes, price)
        for name, price in account.list_prices.items()
        if wanted.items() <= (attributes := _ATTRIBUTES | {"instanceType": name}).items()
    ]
    return _PAGES.page(params, "PriceList", listings, lambda one: msgspec.json.encode(one).decode())


def _listing(attributes: dict[str, str], price: float) -> Document:
    rate = {"unit": "Hrs", "pricePerUnit": {"USD": f"{price:.10f}"}}
    term = {"priceDimensions": {"SKU.TERM.RATE": rate}}
    return {"product": {"attributes": attributes}, "terms": {"OnDemand": {"SKU.TERM": term}}}


OPERATIONS = (get_products,)
