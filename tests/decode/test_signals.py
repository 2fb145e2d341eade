import pytest

from stitch_core.clicks.batch import Device
from stitch_core.clicks.hashes import text_hash
from tests.decode.records import CHROME, ignored, row

IPHONE = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_6 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) "
SAFARI = IPHONE + "Version/18.6 Mobile/15E148 Safari/604.1"
ANDROID = "Mozilla/5.0 (Linux; Android 10; {}) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/143.0.0.0 {}Safari/537.36"
HOME, HOME_V6 = "73.14.201.88", "2605:2700:0:3::1"


def address(ip):
    return row(ip=ip)[["ip", "network"]].item()


@pytest.mark.parametrize(
    ("form", "plain"),
    [
        *((form, HOME) for form in (f" {HOME} ", f"{HOME}:5678", f"::FFFF:{HOME}", f"[::ffff:{HOME}]:1")),
        *((form, HOME) for form in ("::ffff:490e:c958", f"{HOME}, 10.0.0.7", f"unknown, 8.8.8.8, {HOME}")),
        *((form, HOME_V6) for form in ("2605:2700:0000:0003:A:B:C:D", f"[{HOME_V6}]:443")),
    ],
)
def test_forms_of_one_address_match(form, plain):
    assert address(form) == address(plain)
    assert all(address(plain))


@pytest.mark.parametrize(
    ("ip", "neighbour", "stranger"),
    [(HOME, "73.14.201.89", "73.14.202.88"), (HOME_V6, "2605:2700:0:4::1", "2605:2700:1:3::1")],
)
def test_neighbours_share_only_the_network(ip, neighbour, stranger):
    assert address(ip)[0] != address(neighbour)[0]
    assert address(ip)[1] == address(neighbour)[1] != address(stranger)[1]


@pytest.mark.parametrize(
    ("masked", "whole"),
    [("73.14.201.x", HOME), ("73.14.201.0", HOME), ("::FFFF:73.14.201.x", HOME), ("2605:2700:0:3:x:x:x:x", HOME_V6)],
)
def test_a_masked_address_gives_only_its_network(masked, whole):
    assert address(masked) == (0, address(whole)[1])
    assert ignored(ip=masked) == {"ip: masked": 1}


def test_a_wider_mask_is_a_network_of_its_own():
    assert address("73.14.x.x")[1] not in (0, address("73.14.0.1")[1], address("73.15.x.x")[1])


@pytest.mark.parametrize(
    ("why", "ips"),
    [
        ("not public", "10.0.0.5 172.31.255.255 192.168.1.1:80 127.0.0.1 169.254.1.1 100.64.0.1 10.1.x.x localhost"),
        ("not public", "::1 fd00::1 fe80::1%eth0 ::ffff:10.0.0.1 203.0.113.9 2001:db8::1 255.255.255.255"),
        ("removed", "::X.X.X.X unknown 0.0.0.0 - x.x.x.x x:x:x:x:x:x:x:x :: [REDACTED] ***"),
    ],
)
def test_private_and_removed_addresses_are_no_evidence(why, ips):
    for ip in ips.split():
        assert (address(ip), ignored(ip=ip)) == ((0, 0), {f"ip: {why}": 1}), ip


def test_a_hashed_address_is_matched_as_it_stands():
    ips, networks = zip(*map(address, ["ab12" * 16, "AB12" * 16, "::1932023538", "::1932023539"]), strict=True)
    assert len(set(ips) - {0}) == 4
    assert networks == (0, 0, 0, 0)


@pytest.mark.parametrize(("lat", "lon"), [(45.54, -122.64), ("45.54", " -122.64"), ("45,54", -122.64001)])
def test_a_position_is_kept_in_units(lat, lon):
    assert row(lat=lat, lon=lon)[["lat", "lon"]].item() == (455_400, -1_226_400)


def test_the_equator_and_the_streets_around_a_default_point_are_places():
    assert row(lat=0, lon=32)[["lat", "lon"]].item() == (0, 320_000)
    assert row(lat=48.86, lon=2.3387)["lat"] == 488_600


@pytest.mark.parametrize(
    ("lat", "lon", "why"),
    [
        (91, 10, "out of range"),
        (10, -180.1, "out of range"),
        (0, 0, "placeholder"),
        (45.54, None, "incomplete"),
        (45.54, "west", "unusable"),
        (True, True, "unusable"),
        (37.750999450683594, -97.8219985961914, "GeoIP default"),
        (51.496, -0.122, "GeoIP default"),
    ],
)
def test_what_is_no_place_gives_no_position(lat, lon, why):
    assert row(lat=lat, lon=lon)[["lat", "lon"]].item() == (0, 0)
    assert ignored(lat=lat, lon=lon) == {f"position: {why}": 1}


@pytest.mark.parametrize(
    ("url", "section", "topic", "page"),
    [
        ("https://a.io/x/y/z?q=1", "a.io/x", "a.io/x/y", "a.io/x/y/z?q=1"),
        ("HTTP://me@A.IO:80/x/Y/?utm_source=s&q=1&gclid=2#top", "a.io/x", "a.io/x/Y", "a.io/x/Y?q=1"),
        ("a.io/x?fbclid=1", "a.io/x", "a.io/x", "a.io/x"),
        ("https://a.io/#/x/y/z?q=1", "a.io/x", "a.io/x/y", "a.io/x/y/z?q=1"),
        ("https://w.x.y.a.io/?q=1", "a.io", "y.a.io", "w.x.y.a.io?q=1"),
        ("/x/y/z?to=https://a.io", "/x", "/x/y", "/x/y/z?to=https://a.io"),
        ("Order History", "/Order History", "/Order History", "/Order History"),
        ("shop://cart/7", "cart/7", "cart/7", "cart/7"),
    ],
)
def test_a_url_gives_three_prefixes(url, section, topic, page):
    assert row(url=url)[["section", "topic", "page"]].item() == tuple(map(text_hash, (section, topic, page)))


def test_a_site_is_the_host_or_where_that_is_all_its_last_label():
    assert [row(url=url)["site"] for url in ("https://w.a.io/x", "w.a.io")] == [text_hash("w.a.io"), text_hash("io")]


def test_a_word_in_place_of_a_url_or_an_agent_is_ignored():
    assert row(url="(not set)", user_agent="-") == row()
    assert ignored(url="(not set)", user_agent="-") == {"url: placeholder": 1, "user_agent: placeholder": 1}


@pytest.mark.parametrize(
    ("agent", "device", "version"),
    [
        (CHROME, Device.WINDOWS, 143),
        (CHROME.replace("143", "99999"), Device.WINDOWS, 4095),
        (CHROME.replace("Windows NT 10.0; Win64; x64", "Macintosh; Intel Mac OS X 10_15_7"), Device.MAC, 143),
        (CHROME.replace("Windows NT 10.0; Win64; x64", "X11; Linux x86_64"), Device.OTHER, 143),
        (SAFARI, Device.IPHONE, 18),
        (SAFARI.replace("iPhone; CPU iPhone", "iPad; CPU"), Device.TABLET, 18),
        (ANDROID.format("CUBOT_X30", "Mobile "), Device.ANDROID_PHONE, 143),
        (ANDROID.format("SM-X700", ""), Device.TABLET, 143),
        ("Dalvik/2.1.0 (Linux; U; Android 14; Pixel 8 Build/AP2A)", Device.ANDROID_PHONE, 14),
        ("iRobot/7 CFNetwork/1410.0.3 Darwin/22.6.0", Device.IPHONE, 7),
        ("okhttp/4.12.0", Device.UNKNOWN, 4),
        ("something else", Device.UNKNOWN, 0),
    ],
)
def test_browsers_and_apps_give_their_device_and_version(agent, device, version):
    assert row(user_agent=agent)[["agent", "device", "version"]].item() == (text_hash(agent), device, version)
    assert ignored(user_agent=agent) == {}


def test_a_browser_outlasts_an_update_and_differs_from_others():
    assert row(user_agent=SAFARI)["browser"] == row(user_agent=SAFARI.replace("18", "26"))["browser"]
    phone, web_view = ANDROID.format("K", "Mobile "), ANDROID.format("K; wv", "Mobile ")
    agents = [CHROME, CHROME + " Edg/143.0.0.0", SAFARI, IPHONE + "Mobile/15E148 Instagram 314.0.0", phone, web_view]
    assert len({row(user_agent=agent)["browser"] for agent in agents}) == len(agents)


@pytest.mark.parametrize(
    "agent",
    [
        "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)",
        "Mozilla/5.0 (compatible; Bytespider)",
        "facebookexternalhit/1.1",
        "ELB-HealthChecker/2.0",
        CHROME.replace("Chrome", "HeadlessChrome"),
    ],
)
def test_crawlers_are_marked(agent):
    assert row(user_agent=agent)["crawler"]
    assert ignored(user_agent=agent) == {"crawler": 1}


@pytest.mark.parametrize(
    "agent", ["curl/8.5.0", "python-requests/2.32", "axios/1.7", "Go-http-client/2.0", "Java/17.0.2", "node"]
)
def test_a_server_gives_its_login_and_no_evidence(agent):
    click, bare = row(user_id="ann", user_agent=agent, ip=HOME, lat=45, lon=9, url="/a"), row(user_id="ann")
    click["fingerprint"] = bare["fingerprint"]
    assert click == bare
    assert ignored(user_agent=agent) == {"user_agent: server library": 1}
