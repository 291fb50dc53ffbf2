"""What `train` and `evaluate` print about a stream: its events, or its steady label."""

from typing import Any

from bitgist._cli import console


def show_events(events: dict[str, Any]) -> None:
    from bitgist._learn.events.scoring import from_the_end

    if events["expected"]:
        delay = events["delay_s"]
        console.say(
            f"On a stream: {events['hit']} of {events['expected']} events fired once and right; "
            f"{events['wrong']} wrong, {events['missed']} missed, {events['repeated']} repeated."
            + ("" if delay is None else f" A fire comes {from_the_end(delay)}.")
        )
    if events["minutes"]:
        console.say(
            f"False fires: {events['false']} in {events['minutes']:.1f} minutes when nothing "
            f"should fire ({events['false_per_minute']:.2f} a minute)."
        )


def show_steady(steady: dict[str, Any]) -> None:
    console.say(
        f"Played unbroken, the label that the board shows is right {steady['accuracy']:.1%} of the "
        f"time, and unknown {steady['unknown']:.1%}."
    )
    if changes := steady["true_changes"]:
        delay = steady["delay_s"]
        console.say(
            f"It follows {changes - steady['missed']:,} of {changes:,} changes of label"
            + ("." if delay is None else f", typically {delay:.2f} s late.")
        )
