"""A Sparkplug primary host, written with pysparkplug, that reports what it decodes.

Usage: sparkplug_host.py ADDRESS GROUP NODE HOST_ID

It prints a JSON line for each message of the node, with every rule that the message breaks under "faults".
It takes orders on stdin, one to a line: online, offline, rebirth, or "write DEVICE METRIC".
"""

import json
import sys
import threading
import time
from typing import Any

import pysparkplug as psp
from google.protobuf.message import DecodeError
from paho.mqtt import client as mqtt
from pysparkplug import _protobuf  # psp.Metric leaves out properties, and so Quality

GOOD = 192


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def quality(metric: Any) -> int:
    properties = dict(zip(metric.properties.keys, metric.properties.values, strict=True))
    return int(properties["Quality"].int_value) if "Quality" in properties else GOOD


class Session:
    """What a host knows of one edge node."""

    def __init__(self) -> None:
        self.births: dict[str | None, psp.NBirth | psp.DBirth] = {}  # the node's is under None
        self.bd_seq: object = None
        self.next_seq = 0

    def decode(self, raw: mqtt.MQTTMessage) -> dict[str, Any]:
        device = psp.Topic.from_str(raw.topic).device_id
        payload: Any = psp.Message.from_mqtt_message(raw, birth=self.births.get(device)).payload
        wire = _protobuf.Payload.FromString(raw.payload)
        if isinstance(payload, psp.NDeath):
            metrics = [payload.bd_seq_metric]
            rules = {
                "QoS 1": raw.qos == 1,
                "no seq": not wire.HasField("seq"),
                "bdSeq of the birth": payload.bd_seq_metric.value == self.bd_seq,
            }
            self.births.clear()
        else:
            metrics = list(getattr(payload, "metrics", ()))
            rules = self.follow(payload, device)
            rules["QoS 0"] = raw.qos == 0
            rules["has a seq"] = wire.HasField("seq")
            rules["metrics have times"] = all(m.timestamp for m in metrics)
        qualities = [quality(m) for m in wire.metrics]
        rules["null, no value and poor quality go together"] = all(
            m.is_null == (m.value is None) == (q != GOOD) for m, q in zip(metrics, qualities, strict=True)
        )
        return {
            "faults": [rule for rule, kept in rules.items() if not kept],
            "historical": any(m.is_historical for m in metrics),
            "values": {m.name: m.value for m in metrics},
            "times": {m.name: m.timestamp for m in metrics},
        }

    def follow(self, payload: Any, device: str | None) -> dict[str, bool]:
        rules = {"sent just now": abs(now_ms() - payload.timestamp) < 300_000}
        if isinstance(payload, psp.NBirth):
            values = {m.name: m.value for m in payload.metrics}
            rules["offers a rebirth"] = values["Node Control/Rebirth"] is False
            self.births, self.bd_seq, self.next_seq = {}, values["bdSeq"], 0
        else:
            rules["follows NBIRTH"] = None in self.births
        is_birth = isinstance(payload, psp.NBirth | psp.DBirth)
        rules["born once, and silent when dead"] = is_birth != (device in self.births)
        rules[f"seq is {self.next_seq}"] = payload.seq == self.next_seq
        self.next_seq = (payload.seq + 1) % 256
        if is_birth:
            self.births[device] = payload
        elif isinstance(payload, psp.DDeath):
            self.births.pop(device, None)
        return rules


def write(name: str) -> tuple[psp.Metric]:
    return (psp.Metric(timestamp=now_ms(), name=name, datatype=psp.DataType.BOOLEAN, value=True),)


def main() -> None:
    address, group, node, host_id = sys.argv[1:]
    session = Session()

    def on_message(_client: mqtt.Client, _data: object, raw: mqtt.MQTTMessage) -> None:
        levels = [*raw.topic.split("/"), ""]
        if levels[2].endswith("CMD"):
            return
        try:
            report = session.decode(raw)
        except (DecodeError, LookupError, NotImplementedError, TypeError, ValueError) as error:
            report = {"faults": [repr(error)]}
        print(json.dumps({"kind": levels[2], "device": levels[4], **report}), flush=True)

    subscribed = threading.Event()
    client = mqtt.Client()
    client.on_message = on_message
    client.on_subscribe = lambda *_: subscribed.set()
    host, port = address.split(":")
    client.connect(host, int(port))
    client.subscribe(f"spBv1.0/{group}/#", qos=1)
    client.loop_start()
    subscribed.wait()

    since = 0
    for line in sys.stdin:
        match line.strip().split(" ", 2):
            case ["online" | "offline" as state]:
                since = now_ms() if state == "online" else since
                payload = psp.State(timestamp=since, online=state == "online").encode()
                client.publish(f"spBv1.0/STATE/{host_id}", payload, qos=1, retain=True)
            case ["rebirth"]:
                client.publish(f"spBv1.0/{group}/NCMD/{node}", psp.NCmd(now_ms(), write("Node Control/Rebirth")).encode())
            case ["write", device, name]:
                client.publish(f"spBv1.0/{group}/DCMD/{node}/{device}", psp.DCmd(now_ms(), write(name)).encode())
            case _:
                sys.exit(f"unknown order: {line}")


if __name__ == "__main__":
    main()
