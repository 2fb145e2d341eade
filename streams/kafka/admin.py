"""aiokafka's admin client, with two things that it lacks: getting past a dead broker, and the ids of topics."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaConnectionError, NodeNotReadyError
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.types import Boolean, CompactArray, CompactString, Int16, Int32, Int64, Schema, TaggedFields

_ANSWER_TIMEOUT_S = 5
_AWAY = NodeNotReadyError, KafkaConnectionError
_TEXT, _NODES, _TAGS = CompactString("utf-8"), CompactArray(Int32), ("tags", TaggedFields)
_TOPIC_ID = (("id_high", Int64), ("id_low", Int64))


class TopicState(NamedTuple):
    id: str  # changes when a topic is deleted and created again; empty before Kafka 2.8
    partitions: int


class _MetadataResponse(Response):  # type: ignore[misc]
    """Version 10 of Kafka's Metadata response, the first that has topic ids. aiokafka does not define it."""

    API_KEY, API_VERSION = 3, 10
    _BROKERS = CompactArray(("node_id", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT), _TAGS)
    _PARTITIONS = CompactArray(
        ("error_code", Int16),
        *((name, Int32) for name in ("partition", "leader", "leader_epoch")),
        *((name, _NODES) for name in ("replicas", "in_sync", "offline")),
        _TAGS,
    )
    _TOPICS = CompactArray(
        ("error_code", Int16),
        ("topic", _TEXT),
        *_TOPIC_ID,
        ("is_internal", Boolean),
        ("partitions", _PARTITIONS),
        ("operations", Int32),
        _TAGS,
    )
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("brokers", _BROKERS),
        ("cluster_id", _TEXT),
        ("controller_id", Int32),
        ("topics", _TOPICS),
        ("operations", Int32),
        _TAGS,
    )


class _MetadataRequest(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, FLEXIBLE_VERSION, RESPONSE_TYPE = 3, 10, True, _MetadataResponse
    SCHEMA = Schema(
        ("topics", CompactArray(*_TOPIC_ID, ("topic", _TEXT), _TAGS)),
        *((name, Boolean) for name in ("create_topics", "with_cluster_operations", "with_topic_operations")),
        _TAGS,
    )


class _DescribeTopics(Request[_MetadataRequest]):  # type: ignore[misc]
    API_KEY = 3

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names

    def build(self, kind: type[_MetadataRequest]) -> _MetadataRequest:
        return kind([(0, 0, name, {}) for name in self._names], False, False, False, {})


class Admin(AIOKafkaAdminClient):  # type: ignore[misc]
    _last_to_answer: int | None = None

    async def topic_states(self, names: Sequence[str]) -> dict[str, TopicState]:
        """Return the state of each named topic that exists. The request never creates a topic."""
        try:
            response = await self._send_request(_DescribeTopics(names))
        except NotImplementedError:  # the broker is too old for that version
            response = await self._send_request(MetadataRequest(list(names), allow_auto_topic_creation=False))
        return {
            topic["topic"]: TopicState(_topic_id(topic), len(topic["partitions"]))
            for topic in response.to_object()["topics"]
            if not topic["error_code"]
        }

    async def _send_request(self, request: Request, node_id: int | None = None) -> Response:
        """Send a request that any broker can answer to each in turn. aiokafka picks one, and fails if that is down."""
        if node_id is not None:
            return await super()._send_request(request, node_id)
        with suppress(*_AWAY):
            return await self._ask_each(request)
        await self._client.bootstrap()  # --broker may name brokers that have started since it was last asked
        return await self._ask_each(request)

    async def _ask_each(self, request: Request) -> Response:
        """Try the brokers that the client knows of, starting with the last that answered."""
        if not (nodes := [broker.nodeId for broker in self._client.cluster.brokers()]):
            raise KafkaConnectionError("Kafka names no broker, as it does after it has refused a token")
        *others, last = sorted(nodes, key=lambda node: node != self._last_to_answer)
        for node in others:
            with suppress(*_AWAY, TimeoutError):
                return await asyncio.wait_for(self._ask(request, node), _ANSWER_TIMEOUT_S)
        return await self._ask(request, last)

    async def _ask(self, request: Request, node: int) -> Response:
        response = await super()._send_request(request, node)
        self._last_to_answer = node
        return response


def _topic_id(topic: dict[str, Any]) -> str:
    halves = [topic.get(name, 0) % 2**64 for name, _ in _TOPIC_ID]
    return "".join(f"{half:016x}" for half in halves) if any(halves) else ""
