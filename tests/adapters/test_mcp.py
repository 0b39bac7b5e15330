import asyncio
import sys
from importlib.util import find_spec

import pytest

from tests.support.require import require
from tests.support.serving import SECRET, two_rounds


@pytest.fixture(autouse=True)
def _needs_the_sdk():
    require(find_spec("mcp"), "needs the `mcp` extra")


def converse(server, **calls):
    """The tools' names, and the result of each call."""
    from mcp import Client

    async def talk():
        async with Client(server) as client:
            names = [tool.name for tool in (await client.list_tools()).tools]
            return names, [await client.call_tool(name, arguments) for name, arguments in calls.items()]

    return asyncio.run(talk())


def test_the_command_speaks_the_protocol_on_its_standard_streams(guarded):
    from mcp import StdioServerParameters

    arguments = ["-m", "psirag_ops", "mcp", "--index", str(guarded.folder), "--as", "hr"]
    command = StdioServerParameters(command=sys.executable, args=arguments)
    names, (found,) = converse(command, search={"query": SECRET, "mode": "bm25", "where": ["year=2007"]})
    assert names == ["search", "context"]
    assert [hit["document_id"] for hit in found.structured_content["hits"]] == [f"{SECRET} d7"]


def test_a_model_cannot_choose_its_groups(guarded):
    from psirag_ops.adapters.mcp import create_server

    with guarded.open() as index:
        claim = {"groups": ["hr"]}
        _, results = converse(
            create_server(index), search={"query": SECRET} | claim, context={"question": SECRET} | claim
        )
    for result in results:
        assert "followed" in result.content[0].text
        assert SECRET not in result.content[0].text


def test_a_failure_is_explained_to_the_model(guarded):
    from psirag_ops.adapters.mcp import create_server

    with guarded.open() as index:
        _, (result,) = converse(create_server(index), search={"query": "pump", "where": ["year"]})
    assert result.is_error
    assert "FIELD=VALUE" in result.content[0].text


def test_with_a_model_there_is_an_ask_tool(guarded, scripted):
    from psirag_ops.adapters.mcp import create_server

    with guarded.open(llm=scripted(two_rounds).llm) as index:
        _, (result,) = converse(create_server(index), ask={"question": "What has code1x?"})
    assert result.structured_content["answer"] == "the <b>pump</b>"
