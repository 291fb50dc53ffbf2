"""The messages from which Home Assistant's MQTT integration makes a device of this board."""

import json

import bitgist_board as board

from bitgist_device import VERSION
from bitgist_device.hints import Any, Iterator, Stage

_LEVELS = ("ok", "warning", "danger")


def entities(
    identity: str, name: str, prefix: str, stages: "dict[str, Stage]"
) -> "Iterator[tuple[str, bytes]]":
    """Topics and payloads. An empty payload takes away an entity that no longer applies."""
    device, model, states = "bitgist_" + identity, stages.get("model"), "centroids" in stages
    events = list(model.names) if model and model.decision and model.decision.fires else []
    labels = model and not events
    armed = states and stages["centroids"].log
    velocity = armed and hasattr(stages["centroids"].front, "least_mm_s")
    curve = {"state_class": "measurement"}
    hours = {"device_class": "duration", "state_class": "total_increasing"}
    alarm = {
        "device_class": "problem",
        "value_template": "{{ 'ON' if value_json.alarm else 'OFF' }}",
    }
    kinds: tuple[tuple[str, str, object, dict[str, Any]], ...] = (
        ("sensor", "label", labels, {}),
        ("event", "event", events, {"state_topic": prefix + "event", "event_types": events}),
        ("sensor", "state", states, {}),
        ("sensor", "anomaly", states, curve),
        ("binary_sensor", "alarm", states, alarm),
        ("sensor", "level", armed, {"device_class": "enum", "options": _LEVELS}),
        ("sensor", "cause", armed, {"value_template": "{{ value_json.cause or 'no alarm' }}"}),
        # It has no device class, since older releases refuse mm/s as a `speed`.
        ("sensor", "mm_s", velocity, dict(curve, name="Velocity", unit_of_measurement="mm/s")),
        ("sensor", "hours", armed, dict(hours, name="Hours run", unit_of_measurement="h")),
    )
    for component, key, applies, particulars in kinds:
        unique = "%s_%s" % (device, key)
        config = {
            "name": key[0].upper() + key[1:],
            "unique_id": unique,
            "state_topic": prefix + "state",
            "availability_topic": prefix + "online",
            "availability_template": "{{ 'online' if value_json.online else 'offline' }}",
            "device": {
                "identifiers": [device],
                "name": name,
                "model": board.NAME,
                "sw_version": VERSION,
            },
        }
        if component == "sensor":
            config["value_template"] = "{{ value_json.%s }}" % key
        config.update(particulars)
        topic = "homeassistant/%s/%s/config" % (component, unique)
        yield topic, json.dumps(config).encode() if applies else b""
