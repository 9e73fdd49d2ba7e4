"""The ledger's reasons for the records that give a rule no row."""

RULES = """
rule_order,rule_name,rule_description,target_table,target_column,map_type,source_table,source_value
1,r,Loads parts. Some are not wanted.,own.result,,PRIMARY,a,"a.id, p.part"
1,,,,,JOIN,b,b.id = a.parent
1,,,,,JOIN,"unnest(string_to_array(a.parts, '/')) AS p (part)",true
1,,not wanted,,,WHERE,,a.state <> 'out'
1,,Loads parts. Some are not wanted.,,,WHERE,,b.state   = 'ok'
1,,,,,WHERE,,p.part <> 'x'
1,,,,v,VALUE,,a.id || p.part
"""
NO_JOIN, OWN, PARENT, PART = "a JOIN finds no row", "not wanted", "fails b.state = 'ok'", "fails p.part <> 'x'"


def load(site, **files):
    for name, text in files.items():
        site.write(f"data/p/{name}.csv", text.replace(" ", "\n"))
    counts = site.run()["rules"]["r"]
    assert counts["filtered"] == sum(counts["reasons"].values())
    return counts["reasons"]


def test_each_filtered_record_has_the_reason_of_its_first_failed_row_also_after_changes(site):
    site.partner()
    site.layout(a="*id parent state parts", b="*id state")
    site.write("include/rules/own/rules.csv", RULES)
    a = "id,parent,state,parts 1,good,in,p/x 2,good,out,p/q 3,bad,out,p 4,good,,p 5,bad,in,p 6,good,in,x/x 7,late,out,p"
    assert load(site, a=a, b="id,state good,ok bad,no") == {OWN: 3, PARENT: 1, PART: 1, NO_JOIN: 1}
    assert site.column("SELECT v FROM own.result") == ["1p"]
    assert load(site, b="id,state good,ok bad,ok late,ok") == {OWN: 4, PART: 1}
    changed = a.replace("1,good,in,p/x", "1,good,in,x").replace(" 2,good,out,p/q", "").replace("4,good,", "4,good,in")
    assert load(site, a=changed) == {OWN: 2, PART: 2}
    site.write("include/rules/own/rules.csv", RULES.replace(",not wanted,", ",withdrawn,"))
    assert load(site) == {"withdrawn": 2, PART: 2}


def test_a_condition_that_fails_only_on_rows_that_the_rule_drops_does_not_stop_the_run(site):
    site.partner()
    site.layout(a="*id n")
    site.rules("rule r own.result\nPRIMARY a | a.id\nWHERE a.n::integer + length(a.n) > 5\nWHERE a.id <> 'x'\nv = a.n")
    assert load(site, a="id,n 1,9 2,1 x,text") == {"a JOIN or a WHERE row drops it": 2}
    assert site.column("SELECT v FROM own.result") == ["9"]
