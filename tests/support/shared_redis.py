"""The Redis that most tests share, each in a namespace of its own."""

import os
from contextlib import contextmanager

import redis

from tests.support.missing import missing
from tests.support.servers import HOST, RedisServer, server_binary


@contextmanager
def shared_redis(directory):
    """Yield a URL: the configured server, else one started from PATH, else a container."""
    if url := os.environ.get("ASYNCREACTOR_TEST_REDIS_URL"):
        yield url
    elif server_binary():
        with RedisServer(directory) as server:
            yield server.url
    elif docker_runs():
        from testcontainers.community.redis import RedisContainer

        container = RedisContainer("redis:7")
        container.ports[next(iter(container.ports))] = (HOST, None)
        with container:
            yield f"redis://{HOST}:{container.get_exposed_port(6379)}"
    else:
        missing("Redis", "no ASYNCREACTOR_TEST_REDIS_URL, no server on PATH and no Docker engine")


def namespace_keys(url, namespace):
    with redis.Redis.from_url(url) as client:
        return set(client.scan_iter(match=f"*{namespace}*", count=10_000))


def delete_namespace(url, namespace):
    if keys := namespace_keys(url, namespace):
        with redis.Redis.from_url(url) as client:
            client.unlink(*keys)


def docker_runs():
    import docker

    try:
        docker.from_env().close()
    except docker.errors.DockerException:
        return False
    return True
