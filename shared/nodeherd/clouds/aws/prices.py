"""What a node costs: as its owner says, else as AWS's price lists do."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from nodeherd.clouds.aws.api import Aws
from nodeherd.clouds.aws.call_limits import CallLimits
from nodeherd.clouds.aws.groups import Shape
from nodeherd.clouds.flags import NamedPrice
from nodeherd.clouds.lookups import DAY, HOUR, MINUTE, Clock, Lookups, Pace
from nodeherd.model.errors import NotFound, Refused
from nodeherd.model.groups import Price

PREPAID_TAG = "nodeherd/prepaid"
PRICE_TAG = "nodeherd/price-per-hour"
# Near enough for an estimate to rank fairly beside a list price.
_YUAN_PER_DOLLAR = 7.0
# GovCloud and the isolated regions. Their keys are not valid where the price list is served.
_NO_PRICE_LIST = re.compile(r"-(gov|iso[a-z]?)-")


class Order(NamedTuple):
    """What a group buys."""

    tagged_price: Price | None
    region: str
    zones: tuple[str, ...]
    windows: bool
    instance_types: tuple[str, ...]
    # Of new instances, from 0 to 1.
    spot_share: float


class _Product(NamedTuple):
    region: str
    windows: bool
    instance_type: str


class _SpotPrice(Shape, frozen=True):
    availability_zone: str
    spot_price: str
    timestamp: datetime
    instance_type: str = ""


class _Rate(msgspec.Struct, rename="camel"):
    price_per_unit: dict[str, float]


class _Term(msgspec.Struct, rename="camel"):
    price_dimensions: dict[str, _Rate]


class _Listed(msgspec.Struct, frozen=True):
    attributes: dict[str, str] = {}


class _Listing(msgspec.Struct):
    terms: dict[str, dict[str, _Term]]
    product: _Listed = _Listed()


class Prices:
    def __init__(
        self, given: Sequence[NamedPrice], aws: Aws, clock: Clock, limits: CallLimits
    ) -> None:
        self._given = {price.name: price.per_hour for price in given}
        self._aws = aws
        self._clock = clock
        # A private subnet often has no route to the price list.
        daily = Pace(
            DAY,
            10,
            rest_after_outage=10 * MINUTE,
            denied_as_a_whole=True,
            limit=limits["on-demand prices"],
        )
        hourly = Pace(
            HOUR, 10, rest_after_outage=MINUTE, denied_as_a_whole=True, limit=limits["spot prices"]
        )
        self._on_demand = Lookups("on-demand prices", self._fetch_on_demand, clock, daily)
        self._spot = Lookups("spot prices", self._fetch_spot, clock, hourly)

    def of(self, orders: Mapping[str, Order]) -> dict[str, Price]:
        """By group. One whose price nobody knows is left out."""
        prices = {
            group: order.tagged_price for group, order in orders.items() if order.tagged_price
        }
        prices |= {group: Price(self._given[group]) for group in orders if group in self._given}
        rest = {group: order for group, order in orders.items() if group not in prices}
        on_demand = self._on_demand.values(
            product
            for order in rest.values()
            for product in _products(order)
            if order.spot_share < 1 and product.instance_type not in self._given
            if has_price_list(order.region)
        )
        spot = self._spot.values(
            product for order in rest.values() for product in _products(order) if order.spot_share
        )
        for group, order in rest.items():
            each = [
                _blend(order, self._given.get(p.instance_type, on_demand.get(p)), spot.get(p, {}))
                for p in _products(order)
            ]
            known = [price for price in each if price is not None]
            if known and len(known) == len(each):
                # AWS picks the type and spot prices move, so these are only upper estimates.
                prices[group] = Price(max(known), len(set(known)) > 1 or order.spot_share > 0)
        return prices

    def _fetch_on_demand(self, product: _Product) -> float:
        # Bare metal is never shared, and some such types are listed only as dedicated.
        is_metal = ".metal" in product.instance_type
        for tenancy in ("Shared", "Dedicated") if is_metal else ("Shared",):
            if (rate := self._listed_rate(product, tenancy)) is not None:
                return rate
        raise NotFound(f"the price list has no {product.instance_type} in {product.region}")

    def _listed_rate(self, product: _Product, tenancy: str) -> float | None:
        name = product.instance_type
        rates = _listed_rates(
            self._aws, product.region, product.windows, tenancy, instanceType=name
        )
        return next((rate for _, rate in rates), None)

    def _fetch_spot(self, product: _Product) -> dict[str, float]:
        """By zone."""
        prices = spot_prices(
            self._aws, self._clock(), windows=product.windows, InstanceTypes=[product.instance_type]
        )
        return {zone: price for (_, zone), price in prices.items()}


def has_price_list(region: str) -> bool:
    return not _NO_PRICE_LIST.search(region)


def list_prices(aws: Aws, region: str) -> dict[str, float]:
    """By instance type, for Linux on demand."""
    return dict(_listed_rates(aws, region, False, "Shared"))


def spot_prices(
    aws: Aws, now: float, *, windows: bool, **narrowing: object
) -> dict[tuple[str, str], float]:
    """By instance type and zone."""
    history = aws.items(
        "ec2:DescribeSpotPriceHistory",
        "SpotPriceHistory",
        _SpotPrice,
        ProductDescriptions=["Windows" if windows else "Linux/UNIX"],
        StartTime=datetime.fromtimestamp(now, UTC),
        **narrowing,
    )
    newest_last = sorted(history, key=lambda entry: entry.timestamp)
    return {
        (one.instance_type, one.availability_zone): float(one.spot_price) for one in newest_last
    }


def _listed_rates(
    aws: Aws, region: str, windows: bool, tenancy: str, **narrowing: str
) -> Iterator[tuple[str, float]]:
    wanted = narrowing | {
        "regionCode": region,
        "operatingSystem": "Windows" if windows else "Linux",
        "licenseModel": "No License required",
        "preInstalledSw": "NA",
        "tenancy": tenancy,
        "capacitystatus": "Used",
        "marketoption": "OnDemand",
    }
    filters = [{"Type": "TERM_MATCH", "Field": f, "Value": v} for f, v in wanted.items()]
    for text in aws.items(
        "pricing:GetProducts", "PriceList", str, ServiceCode="AmazonEC2", Filters=filters
    ):
        listing = _read_listing(text)
        if (rate := max(_hourly_rates(listing), default=0)) > 0:
            yield listing.product.attributes.get("instanceType", ""), rate


def currency_per_dollar(region: str) -> float:
    return _YUAN_PER_DOLLAR if region.startswith("cn-") else 1.0


def _products(order: Order) -> list[_Product]:
    return [_Product(order.region, order.windows, name) for name in order.instance_types]


def _blend(order: Order, on_demand: float | None, by_zone: Mapping[str, float]) -> float | None:
    spot = max((by_zone[zone] for zone in order.zones if zone in by_zone), default=None)
    total = 0.0
    for share, price in ((1 - order.spot_share, on_demand), (order.spot_share, spot)):
        if share and price is None:
            return None
        total += share * (price or 0)
    return round(total, 6)


def _read_listing(text: str) -> _Listing:
    try:
        return msgspec.json.decode(text, type=_Listing, strict=False)
    except msgspec.DecodeError as error:
        raise Refused(f"the price list cannot be read: {error}") from error


def _hourly_rates(listing: _Listing) -> list[float]:
    return [
        amount
        for term in listing.terms.get("OnDemand", {}).values()
        for rate in term.price_dimensions.values()
        for amount in rate.price_per_unit.values()
    ]
