"""Polls as a PLC would, knowing only the CSV of `gantry tags`. Prints a JSON object of tags for each line of input."""

import csv
import json
import sys

from pymodbus.client import ModbusTcpClient

MAX_QUANTITY = 125
ILLEGAL_FUNCTION = 1


def merged(rows: list[dict[str, str]]) -> list[list[dict[str, str]]]:
    """Groups nearby tags into requests, gaps and all, as drivers do."""
    groups: list[list[dict[str, str]]] = []
    for row in sorted(rows, key=lambda row: int(row["address"])):
        if not groups or end(row) - int(groups[-1][0]["address"]) > MAX_QUANTITY:
            groups.append([])
        groups[-1].append(row)
    return groups


def end(row: dict[str, str]) -> int:
    return int(row["address"]) + int(row["words"])


def poll(client: ModbusTcpClient, groups: list[list[dict[str, str]]], turn: int) -> dict[str, object]:
    read = client.read_input_registers if turn % 2 else client.read_holding_registers
    values: dict[str, object] = {}
    for group in groups:
        start = int(group[0]["address"])
        reply = read(start, count=end(group[-1]) - start, device_id=(1, 255, 17)[turn % 3])
        if reply.isError():
            sys.exit(f"reading {start}: {reply}")
        for row in group:
            words = reply.registers[int(row["address"]) - start : end(row) - start]
            value = client.convert_from_registers(words, client.DATATYPE[row["type"].upper()], word_order="big")
            values[row["tag"]] = None if set(words) == {65535} else value
    return values


def main() -> None:
    host, port = sys.argv[1].rsplit(":", 1)
    with open(sys.argv[2], encoding="utf-8-sig", newline="") as file:
        groups = merged([row for row in csv.DictReader(file) if row["protocol"] == "modbus"])
    with ModbusTcpClient(host, port=int(port), timeout=30, retries=0) as client:
        refusal = client.write_register(int(groups[0][0]["address"]), 0)
        if refusal.exception_code != ILLEGAL_FUNCTION:
            sys.exit(f"a write gave {refusal}")
        for turn, _ in enumerate(sys.stdin):
            print(json.dumps(poll(client, groups, turn)), flush=True)


if __name__ == "__main__":
    main()
