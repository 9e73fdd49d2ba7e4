"""An old system's export, whose names tell next to nothing."""

from random import Random

from made_up import DIAGNOSES, PATIENTS, TESTS, Tables, born, result, rows, stays

KEY = """
npat -> person: birth=gbdat gender=gschl
nfal -> visit_occurrence: person=k1 start=begdt end=enddt kind=falar
nbew -> visit_detail: person=nfal.k1 visit=f start=bwidt end=bwedt kind=station
ndia -> stem: person=nfal.k1 visit=fk concept=dkey start=nfal.begdt
nicp -> stem: person=nfal.k1 visit=fk concept=icpml start=bgdop
nlab -> stem: person=pk concept=kat start=zp value=erg unit=eh
nkat -> none
nmed -> stem: person=pk concept=wirk start=ab
tarif -> none
"""


def tables(chance: Random) -> Tables:
    visits = [(4_400_000 + 3 * s.number, 7_100_000 + 11 * s.patient, s.start, s.end) for s in stays(chance)]
    return {
        "npat": rows("patnr gbdat gschl", [(7_100_000 + 11 * n, born(chance), "wm"[n % 2]) for n in PATIENTS]),
        "nfal": rows("falnr k1 begdt enddt falar", [(*v, chance.choice(["stationär", "ambulant"])) for v in visits]),
        "nbew": rows("f station bwidt bwedt", [(v[0], ward, *v[2:]) for v in visits for ward in ("ST1", "ITS")]),
        "ndia": rows(
            "fk lfd dkey", [(v[0], n, code) for v in visits for n, code in enumerate(chance.sample([*DIAGNOSES], 2))]
        ),
        "nicp": rows(
            "fk icpml bgdop", [(v[0], chance.choice(["5-470.11", "1-650.2", "8-930"]), v[2]) for v in visits * 2]
        ),
        "nlab": rows(
            "pk zp kat erg eh",
            [(v[1], v[2], t[0][:3].upper(), result(chance, t[3]), t[2]) for v in visits for t in TESTS],
        ),
        "nkat": rows("kat txt", [(test[0][:3].upper(), test[0]) for test in TESTS]),
        "nmed": rows("pk ab wirk", [(v[1], v[2].date(), chance.choice(["A10BA02", "C09AA03"])) for v in visits]),
        "tarif": rows("pos betrag", [(n, 10.5 * n) for n in range(1, 30)]),
    }
