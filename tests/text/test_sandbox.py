import pytest
from jinja2 import TemplateError

from edge0.text import sandbox

BIG = "{% set big = 'x' * 100000 %}"


def doubling(start, step):
    return (
        f"{{% set ns = namespace(v={start}) %}}"
        f"{{% for _ in range(64) %}}{{% set ns.v = {step} %}}{{% endfor %}}{{{{ ns.v }}}}"
    )


@pytest.mark.parametrize(
    "source",
    [
        "{{ ''.__class__.__mro__ }}",
        "{{ messages.append(1) }}",
        "{{ 'x' * 1000000000000 }}",
        "{{ 1000000000000 * [1] }}",
        "{{ 'x' * 2000000 }}",
        "{{ 9 ** (9 ** 9) }}",
        "{{ '%999999999999d' % 1 }}",
        "{{ '{:999999999999}'.format(1) }}",
        "{{ 'x'.center(1000000000000) }}",
        "{{ 'x' | center(1000000000000) }}",
        "{{ 'x\ny' | indent(1000000000000) }}",
        "{{ [1] | tojson(indent=1000000000000) }}",
        "{{ lipsum(1000000000) }}",
        BIG + "{{ big.replace('x', big) }}",
        BIG + "{{ big | replace('', big) }}",
        BIG + "{{ big.join(big) }}",
        BIG + "{{ big | join(big) }}",
        BIG + "{{ big | map('replace', 'x', big) | list }}",
        BIG + "{% set out %}{% for _ in big %}{{ big }}{% endfor %}{% endset %}",
        doubling("'x'", "ns.v ~ ns.v"),
        doubling("'x'", "ns.v + ns.v"),
        doubling("'x' * 9999", "[ns.v, ns.v]"),
        doubling("3", "ns.v * ns.v"),
    ],
)
def test_a_template_cannot_escape_or_exhaust_memory(source):
    with pytest.raises(TemplateError):
        sandbox.Template(source).render({"messages": []})


@pytest.mark.parametrize(
    "source",
    [
        "{% for a in range(99999) %}{% for b in range(99999) if false %}{% endfor %}{% endfor %}",
        "{% macro f(n) %}{% if n and f(n - 1) ~ f(n - 1) %}{% endif %}{% endmacro %}{{ f(60) }}",
    ],
)
def test_a_template_cannot_run_for_ever(source, monkeypatch):
    monkeypatch.setattr(sandbox, "_CPU_SECONDS", 0.02)
    with pytest.raises(TemplateError, match="too long"):
        sandbox.Template(source).render({})


def test_ordinary_features_work():
    source = (
        "{% macro tag(name) %}<{{ name }}>{{ caller() }}{% endmacro %}"
        "\n  {% for key, value in item.items() %}\n"
        "{% if loop.index0 % 2 %}{% break %}{% endif %}"
        "{% generation %}{% call tag(key * 2) %}{{ value | join('-') }}{% endcall %}"
        "{% endgeneration %}{{ loop.length }}{% endfor %} {{ item.format[::-1] | tojson }}"
    )
    assert sandbox.Template(source).render({"item": {"a": [1, 2], "format": "é<"}}) == (
        '<aa>1-22 "<é"'
    )


def test_a_long_conversation_is_within_the_bounds():
    source = "{% for m in messages %}{{ '<' + m.role + '>' + m.content | trim + '\n' }}{% endfor %}"
    messages = [{"role": "user", "content": "x" * 1000}] * 8192
    assert len(sandbox.Template(source).render({"messages": messages})) == 8192 * 1007
