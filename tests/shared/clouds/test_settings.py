import pytest

from nodeherd.clouds.connect import connect_cloud
from nodeherd.clouds.flags import NamedGroup
from nodeherd.clouds.gce.location import home_of
from nodeherd.model.errors import BadInput
from tests.support.clouds import cloud_settings

URL = "https://www.googleapis.com/compute/v1/projects/example.com:shop/zones/z-a/instanceGroups/web"
GCE = {"cloud_provider": "gce"}
SEARCH = GCE | {"node_group_auto_discovery": "mig:namePrefix=web,min=0,max=3"}


def test_groups_are_needed_only_to_connect():
    settings = cloud_settings()
    with pytest.raises(BadInput, match="--nodes or --node-group-auto-discovery"):
        connect_cloud(settings)


def test_a_name_may_hold_colons_spaces_and_commas():
    assert cloud_settings(**GCE, nodes=f"1:2:{URL}").nodes == (NamedGroup(URL, 1, 2),)
    assert cloud_settings(nodes="0:1:web, large,2:3:db").nodes == (
        NamedGroup("web, large", 0, 1),
        NamedGroup("db", 2, 3),
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"nodes": "1:workers"}, "--nodes: '1:workers' is not MIN:MAX:NAME"),
        ({"nodes": "-1:2:a"}, "is not MIN:MAX:NAME"),
        ({"nodes": "1:2:"}, "is not MIN:MAX:NAME"),
        ({"nodes": "5:2:a"}, "minimum above its maximum"),
        ({"nodes": ["0:1:a", "0:2:a"]}, "a is given twice"),
        ({"nodes": f"0:1:{URL}"}, "needs --cloud-provider=gce"),
        ({"node_group_auto_discovery": "asg:tag="}, "empty tag key"),
        ({"node_group_auto_discovery": "asg:tag=a,,b"}, "empty tag key"),
        ({"node_group_auto_discovery": "tag=a"}, "is not asg:tag="),
        ({"price": "0.2"}, "is not NAME=PRICE"),
        ({"price": "a=inf"}, "is not a price"),
        ({"price": "a=-1"}, "is not a price"),
        ({"template_max_pods": "0"}, "is not auto, eni or a number"),
        ({"cloud_config": "aws.conf"}, "--cloud-config needs --cloud-provider=gce"),
        (GCE | {"nodes": "0:1:web"}, "is not the URL of a zonal group"),
        (GCE | {"nodes": f"0:1:{URL.replace('zones', 'regions')}"}, "URL of a zonal group"),
        (GCE | {"node_group_auto_discovery": "asg:tag=a"}, "needs --cloud-provider=aws"),
        (GCE | {"node_group_auto_discovery": "mig:namePrefix=a"}, "is not mig:"),
        (GCE | {"node_group_auto_discovery": "mig:namePrefix=a,max=0"}, "max of at least 1"),
        (GCE | {"node_group_auto_discovery": "mig:namePrefix=a(,max=1"}, "valid prefix"),
        (GCE | {"gce_endpoint": "localhost"}, "expected https://HOST"),
    ],
)
def test_a_bad_flag_is_named(flags, message):
    with pytest.raises(BadInput) as raised:
        cloud_settings(**flags)
    assert message in str(raised.value)


def test_aws_needs_a_region_and_takes_it_from_either_variable(monkeypatch):
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    with pytest.raises(BadInput, match="set AWS_REGION"):
        connect_cloud(cloud_settings(nodes="0:1:a"))
    monkeypatch.setenv("AWS_REGION", "not a region")
    with pytest.raises(BadInput, match="not a region"):
        connect_cloud(cloud_settings(nodes="0:1:a"))


def test_another_endpoint_never_gets_the_machines_identity(unused_url):
    with pytest.raises(BadInput, match="--gce-endpoint needs --gce-token"):
        connect_cloud(cloud_settings(**GCE, nodes=f"0:1:{URL}", gce_endpoint=unused_url))


@pytest.mark.parametrize(
    "content",
    [
        b"[global]\nproject-id = shop\nlocal-zone = z-a\n",
        b"\xef\xbb\xbf; ours\r\n[Global]\r\nmultizone\r\n"
        b'\tProject-ID="shop" # a\r\n\tlocal-zone=z-a',
        b"[global]\nnode-tags=a\nnode-tags=b%\ntoken-url=nil\nproject-id=shop\nlocal-zone=z-a",
    ],
)
def test_a_cloud_config_gives_the_place_to_search_unless_a_flag_does(tmp_path, content):
    (path := tmp_path / "gce.conf").write_bytes(content)
    assert home_of(cloud_settings(**SEARCH, cloud_config=str(path))) == ("shop", "z-a")
    assert home_of(cloud_settings(**SEARCH, cloud_config=str(path), gce_zone="z-b")).zone == "z-b"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot be read"),
        ("", r"no \[global\] section"),
        ("project-id = shop", "no section headers"),
        ("[global]\nproject-id = shop", "--gce-zone, or local-zone"),
        ("[global]\nproject-id = a/b\nlocal-zone = z-a", "not 'a/b'"),
        ("[global]\ntoken-url = https://tokens.invalid", "token-url is not supported"),
    ],
)
def test_a_bad_cloud_config_is_named(tmp_path, content, message):
    path = tmp_path / "gce.conf"
    if content is not None:
        path.write_text(content)
    with pytest.raises(BadInput, match=message):
        home_of(cloud_settings(**SEARCH, cloud_config=str(path)))
