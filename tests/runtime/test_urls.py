from hypothesis import given
from hypothesis import strategies as st

from ood_edge.runtime.urls import Url, hide_passwords


@given(st.text(st.characters(min_codepoint=32, max_codepoint=0x2FF, exclude_categories=["Cc"])))
def test_no_password_is_ever_shown(odd):
    password = f"Qq{odd}Zz".replace("${", "").replace("\xa0", "")
    url = Url.parse(f"RTSP://me:{password}@camera:554/live?channel=1", ("rtsp",))
    assert url.shown == "rtsp://me@camera:554/live?channel=1"
    assert url.secret.count("@") == 1
    assert hide_passwords(f"Cannot open '{url.secret}'") == f"Cannot open '{url.shown}'"


def test_passwords_outside_the_login_are_hidden_too():
    for typed in ("h/?user=a&password=Qq&x=1", "h/user=a_password=Qq_channel=1", "h/s?token=Qq"):
        url = Url.parse(f"rtsp://{typed}", ("rtsp",))
        assert (url.shown, url.secret) == (f"rtsp://{typed.replace('Qq', '')}", f"rtsp://{typed}")


def test_a_user_may_be_an_address_and_a_variable_a_host(monkeypatch):
    monkeypatch.setenv("WHERE", "h:8883/t")
    monkeypatch.setenv("SECRET", "a/b%41")
    url = Url.parse("mqtts://me@example.com:${SECRET}@${WHERE}", ("mqtts",))
    assert url.shown == "mqtts://me@example.com@${WHERE}"
    assert url.secret == "mqtts://me@example.com:a%2Fb%2541@h:8883/t"
