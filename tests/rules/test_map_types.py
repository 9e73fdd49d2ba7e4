"""The paper's map types, with a case for each fault of its original engine."""

import pytest


@pytest.fixture
def load(site):
    def load(rules, layout=None, delivery="snapshot", **files):
        site.partner(source={"delivery": delivery})
        site.layout(**(layout or {"a": "id x", "b": "id y"}))
        site.rules(f"rule r own.result\n{rules}")
        for name, text in files.items():
            site.write(f"data/p/{name}.csv", text.replace(" ", "\n"))
        return site.run()["rules"]["r"]

    return load


def result(site, columns="v"):
    return site.query(f"SELECT {columns} FROM own.result ORDER BY {columns}")


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("JOIN", [("x2", "y2")]),
        ("LEFT JOIN", [("x1", None), ("x2", "y2")]),
        ("RIGHT JOIN", [("x2", "y2"), (None, "y3")]),
        ("FULL OUTER JOIN", [("x1", None), ("x2", "y2"), (None, "y3")]),
    ],
)
def test_joins_keep_the_unmatched_rows_that_sql_keeps(site, load, kind, expected):
    load(f"PRIMARY a | a.id, b.id\n{kind} b | b.id = a.id\nv = a.x\nw = b.y", a="id,x 1,x1 2,x2", b="id,y 2,y2 3,y3")
    assert result(site, "v, w") == expected


def test_several_where_rows_must_all_hold(site, load):
    counts = load("PRIMARY a | a.id\nWHERE a.id = '1' OR a.id = '2'\nWHERE a.x = 'y'\nv = a.id", a="id,x 1,n 2,y 3,y")
    assert result(site) == [("2",)]
    assert (counts["records"], counts["loaded"], counts["filtered"]) == (3, 1, 2)


def test_identical_rows_are_duplicates_and_of_differing_ones_the_last_wins(site, load):
    counts = load("PRIMARY a | a.id\nv = a.x", a="id,x 1,same 1,same 2,early 3,z", a_later="id,x 2,late")
    assert result(site) == [("late",), ("same",), ("z",)]
    assert (counts["loaded"], counts["duplicate"], counts["conflict"]) == (3, 1, 1)


def test_order_picks_the_winner_of_a_conflict(site, load):
    load("PRIMARY a | a.id\nORDER a.x DESC\nv = a.x", a="id,x 1,B 1,a 1, 1,C")
    assert result(site) == [("a",)]  # by bytes, whatever the database's locale, and NULL last


def test_a_join_sees_only_the_winning_version_of_a_keyed_table(site, load):
    rules = "PRIMARY a | a.id, b.y\nJOIN b | b.id = a.id\nv = b.y"
    load(rules, {"a": "id x", "b": "*id y"}, a="id,x 1,x", b="id,y 1,old 1,new")
    assert result(site) == [("new",)]


@pytest.mark.parametrize("key", ["*id", "id"])
@pytest.mark.parametrize("condition", ["JOIN b | b.id = a.x", "WHERE a.x = 'k'"])
def test_an_old_version_does_not_return_when_the_newest_is_dropped(site, load, key, condition):
    rules, layout = f"PRIMARY a | a.id\n{condition}\nv = a.id", {"a": f"{key} x", "b": "id y"}
    load(rules, layout, "append", a1="id,x 1,k 2,k", b="id,y k,y")
    counts = load(rules, layout, "append", a2="id,x 1,other")
    assert result(site) == [("2",)]
    assert counts["records"] == counts["loaded"] + counts["superseded"] + counts["filtered"]


def test_null_in_part_of_a_key_is_a_value_and_a_wholly_null_key_is_rejected(site, load):
    counts = load("PRIMARY a | a.id, a.x\nv = a.y", {"a": "id x y"}, a="id,x,y 1,,p ,1,q NULL,1,r ,,s")
    assert result(site) == [("p",), ("q",), ("r",)]
    assert counts["reasons"] == {"the PRIMARY key is NULL": 1}


def test_the_parts_of_a_key_do_not_run_together(site, load):
    load("PRIMARY a | a.id, a.x\nv = a.id", a='id,x 1,23 12,3 "1,2",3 1,"2,3"')
    assert site.count("own.result") == 4


def test_self_join_similar_names_and_an_expression_as_key(site, load):
    rules = "PRIMARY a | upper(a.id)\nJOIN a AS up | up.id = a.x\nJOIN data | data.id = up.id\nv = a.id || data.y"
    load(rules, {"a": "id x", "data": "id y"}, a="id,x k,m K,m m,", data="id,y m,!")
    assert result(site) == [("K!",)]


def test_literals_and_operators_reach_the_database_as_written(site, load):
    load(
        r"PRIMARY a | a.id" "\n" r"v = 'a@b\c%s?{0}:x' || regexp_replace(a.x, '\d', '#') || (7 % 4)::text",
        a="id,x 1,n5",
    )
    assert result(site) == [(r"a@b\c%s?{0}:x" "n#3",)]


def test_bare_null_and_quoted_numbers_fit_typed_columns_of_an_existing_table(site, load):
    site.query(
        "CREATE SCHEMA own; CREATE TABLE own.result (id serial PRIMARY KEY, v integer, d date, t text DEFAULT 't')"
    )
    site.query("INSERT INTO own.result (v) VALUES (1)")
    load("PRIMARY a | a.id\nv = '1880'\nd = NULL", a="id,x 1,x")
    site.query("INSERT INTO own.result (v) VALUES (3)")
    assert result(site, "id, v, d, t") == [(1, 1, None, "t"), (2, 1880, None, "t"), (3, 3, None, "t")]


def test_a_plain_join_to_the_code_map_follows_changes_in_it(site, load):
    rules = "PRIMARY a | a.id\nJOIN rz.source_to_concept_map m | m.source_code = a.x\nv = m.target_concept_id"
    site.query("INSERT INTO source_to_concept_map VALUES ('x', 0, 'L', '', 7, 'S', '2000-01-01', '2099-01-01')")
    load(rules, a="id,x 1,x")
    assert result(site) == [(7,)]
    site.query("UPDATE source_to_concept_map SET target_concept_id = 8")
    load(rules)
    assert result(site) == [(8,)]


@pytest.mark.parametrize(
    "rules",
    [
        "CUSTOM WITH n AS (SELECT x, count(*) AS c FROM raw.a GROUP BY x) SELECT x AS v, c AS w FROM n;",
        "PRIMARY a | a.x\nv = a.x\nw = 0\nCUSTOM SELECT a.x, count(*) FROM a GROUP BY 1",
        "PRIMARY a | a.x\nv = a.x\nw = count(*) OVER (PARTITION BY a.x)",
        "PRIMARY a | a.x\nv = a.x\nw = (SELECT count(*) FROM a AS other WHERE other.x = a.x)",
    ],
)
def test_rules_that_look_at_other_rows_follow_a_change_in_those(site, load, rules):
    load(rules, a="id,x 1,p 2,p 3,q")
    assert result(site, "v, w") == [("p", 2), ("q", 1)]
    load(rules, a0="id,x 4,q")
    assert result(site, "v, w") == [("p", 2), ("q", 2)]


@pytest.mark.parametrize(
    "join",
    [
        "JOIN (VALUES (1, split_part(a.x, '/', 1)), (2, split_part(a.x, '/', 2))) AS p (n, part) | p.part <> ''",
        "JOIN unnest(string_to_array(a.x, '/')) WITH ORDINALITY AS p (part, n) | true",
    ],
)
def test_a_lateral_join_gives_several_rows_for_a_record(site, load, join):
    load(f"PRIMARY a | a.id, p.n\n{join}\nv = p.part::integer", a="id,x 1,120/80 2,99")
    assert result(site) == [(80,), (99,), (120,)]


def test_occurrence_keeps_rows_that_share_a_key(site, load):
    load("PRIMARY a | a.id, occurrence()\nWHERE a.x <> 'no'\nv = a.x", a="id,x 1,p 1,no 1,p 2,q")
    assert result(site, "v, detl_occurrence") == [("p", 1), ("p", 3), ("q", 1)]


def test_file_and_line_are_a_rows_place(site, load):
    load("PRIMARY a | _file, _line\nv = _file\nw = a._line", a_2009="id,x 1,x  1,x")
    assert result(site, "v, w") == [("a_2009.csv", 2), ("a_2009.csv", 4)]


def test_a_rule_reads_what_others_wrote(site, load):
    rules = """
        PRIMARY both_ | both_.k
        v = both_.k || coalesce(both_.extra, '-')
        rule from_a both_
        PRIMARY a | a.id
        k = a.x
        extra = NULL
        rule from_b both_
        PRIMARY b | b.id
        k = b.y
        extra = b.id
    """
    load(rules, a="id,x 1,p 2,old 2,q", b="id,y 7,r")
    assert result(site) == [("p-",), ("q-",), ("r7",)]
    load(rules, a_more="id,x 1,s")
    assert result(site) == [("q-",), ("r7",), ("s-",)]


def test_a_target_column_can_have_the_name_of_an_alias_in_detls_own_statements(site, load):
    names = [*"abcdefghijklmnopqrstuvwxyz", "part", "key", "outcome", "occurrence", "tid", "old", "kept", "order"]
    rules, layout = "PRIMARY a | a.id\n" + "\n".join(f"{name} = a.x" for name in names), {"a": "id x"}
    load(rules, layout, a="id,x 1,old 2,gone")
    load(rules, layout, a="id,x 1,beaten 1,new 3,added")
    columns = ", ".join(f'"{name}"' for name in names)
    assert result(site, columns) == [("added",) * len(names), ("new",) * len(names)]
