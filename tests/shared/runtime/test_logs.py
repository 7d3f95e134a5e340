import pytest

from nodeherd.runtime.logs import without_passwords


@pytest.mark.parametrize(
    "url",
    [
        "redis://:SECRET@host:6379/0",
        "rediss://user:SECRET@host",
        "redis+sentinel://:SECRET@a,b/main?sentinel-password=SECRET&namespace=shop",
        "redis://host:6379/0?password=SECRET",
    ],
)
def test_a_url_loses_its_passwords_and_nothing_else(url):
    assert without_passwords(f"at {url} now") == f"at {url.replace('SECRET', '***')} now"
