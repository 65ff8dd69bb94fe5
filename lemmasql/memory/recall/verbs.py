"""English verbs whose past forms no stemmer reaches. A question has "did I buy" where its answer has "bought"."""

from __future__ import annotations

from lemmasql.memory.words import terms

IRREGULAR = """
    become became, begin began begun, break broke broken, bring brought, build built, buy bought, catch caught,
    choose chose chosen, come came, draw drew drawn, drink drank drunk, drive drove driven, eat ate eaten,
    feed fed, feel felt, fight fought, find found, fly flew flown, forget forgot forgotten, freeze froze frozen,
    get got gotten, give gave given, go went gone, grow grew grown, hear heard, hide hid hidden, hold held, keep kept,
    know knew known, lead led, lend lent, lose lost, make made, meet met, pay paid, ride rode ridden, run ran,
    say said, see saw seen, sell sold, send sent, shoot shot, sing sang sung, sleep slept, speak spoke spoken,
    spend spent, steal stole stolen, swim swam swum, take took taken, teach taught, tell told, think thought,
    throw threw thrown, wake woke woken, wear wore worn, win won, write wrote written
"""
FORMS = {term: forms for forms in (tuple(terms(verb)) for verb in IRREGULAR.split(",")) for term in forms}


def forms_of(term: str) -> tuple[str, ...]:
    """
    >>> forms_of("buy"), forms_of("cat")
    (('buy', 'bought'), ('cat',))
    """
    return FORMS.get(term, (term,))
