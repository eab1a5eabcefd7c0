"""A saved place on its second use."""

from itertools import islice

import pytest

import curate
from curate.demo.server import RadarServer
from db.support.errors import UserError
from tests.curate.live.kit import AMHERST, HALIFAX, at_amherst, feed, forecast_at, webhook

EARLY, LATE = range(0, 61, 6), range(120, 181, 6)


@pytest.mark.parametrize("by_position", [False, True])
@pytest.mark.parametrize(("first", "second"), [("CASGO", "CASCM"), ("CASCM", "CASGO")])
def test_a_saved_place_tries_a_second_radar(workspace, first, second, by_position):
    with RadarServer(at_amherst(EARLY, first) | at_amherst(LATE, second)) as server:
        forecast_at(66, workspace, server, **AMHERST, target="home")
        if by_position:
            forecast_at(186, workspace, server, **AMHERST, target="home")
        outlook = forecast_at(186, workspace, server)
    assert (outlook.place, outlook.forecasts.series) == ("home", f"{second}/DPQPE_RAIN")
    assert outlook.rain[0] > 0.8


def test_one_name_at_two_different_places_needs_a_site(workspace):
    with RadarServer(at_amherst(LATE, "CASGO") | at_amherst(LATE, "CASCM")) as server:
        forecast_at(186, workspace, server, **HALIFAX, target="home")
        forecast_at(186, workspace, server, lat=45.96, lon=-66.64, target="home")
        with pytest.raises(UserError, match="at different places"):
            forecast_at(186, workspace, server)
        assert forecast_at(186, workspace, server, site="Chipman").radar == "Chipman (CASCM)"


def test_a_run_by_position_follows_its_target_when_that_is_moved(workspace):
    with RadarServer(at_amherst(LATE, "CASGO")) as server:
        assert forecast_at(186, workspace, server, **HALIFAX, target="home").rain[0] < 0.2
        curate.move_target(workspace, "home", position=tuple(AMHERST.values()))
        outlook = forecast_at(186, workspace, server, **HALIFAX, target="home")
        with pytest.raises(UserError, match="already has a target 'home'"):
            forecast_at(186, workspace, server, lat=44.9, lon=-63.5, target="home")
    assert outlook.rain[0] > 0.8
    assert outlook.forecasts.notes == ["home has been moved, so this is for where it is now."]


def test_the_only_place_stays_the_usual_one_when_another_is_added(workspace):
    with RadarServer(feed(LATE)) as server:
        forecast_at(186, workspace, server, **HALIFAX, target="home")
        forecast_at(186, workspace, server)
        curate.add_target(workspace, "cottage", pixel=(200, 200))
        assert forecast_at(186, workspace, server).place == "home"


def test_following_outlasts_the_removal_of_its_target_and_says_so_once(workspace):
    changes = iter(
        [
            lambda: curate.remove_target(workspace, "home"),
            lambda: None,
            lambda: curate.add_target(workspace, "home", pixel=(289, 251)),
        ]
    )
    with RadarServer(feed(EARLY)) as server, webhook() as hook:
        forecast_at(66, workspace, server, **HALIFAX, target="home")
        outlooks = curate.follow(
            lambda: forecast_at(66, workspace, server, target="home", notify=hook.url),
            sleep=lambda _: next(changes)(),
        )
        assert [bool(one.rain) for one in islice(outlooks, 3)] == [True, False, True]
    assert [message.split(".")[0] for message in hook.messages] == ["Forecasts have stopped"]
