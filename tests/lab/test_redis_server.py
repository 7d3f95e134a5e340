import pytest
import redis


@pytest.mark.parametrize(("persistent", "kept"), [(True, b"1"), (False, None)])
def test_a_restart_keeps_the_address_and_only_persisted_data(start_redis, persistent, kept):
    server = start_redis(persistent=persistent)
    url = server.url
    server.client.set("key", 1)
    server.restart()
    with redis.Redis.from_url(url) as client:
        assert client.get("key") == kept
