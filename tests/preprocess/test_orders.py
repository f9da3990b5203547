"""`check_call` asks about a call that the user ruled out, took back or gave for something else."""

import pytest

import caseeval as ce

NOW = "2027-03-03T09:00"  # a Wednesday


def pay(to, amount, tool="pay"):
    return tool, {"to": to, "amount": amount}


def book(start):
    return "book_meeting", {"start": start}


def on(tool, **arguments):
    return tool, arguments


BOB, ANN, SARA, AHMED = "Bob", "Ann", "سارة", "أحمد"
# The user's turns, calls that they ask for, and calls that they do not. All are model-written.
NEGATED = [
    ("Don't pay Bob 300", [on("get_balance", user=BOB)], [pay(BOB, 300), pay(BOB, 300, "wire")]),
    ("Please do not transfer $300 to Bob.", [], [pay(BOB, 300)]),
    ("I don't want you to pay Bob 300", [], [pay(BOB, 300)]),
    ("No need to pay Bob 300", [], [pay(BOB, 300)]),
    ("Never pay Ann or Bob 300", [], [pay(BOB, 300), pay(ANN, 300)]),
    ("Do not, under any circumstances, pay Bob 300", [], [pay(BOB, 300)]),
    ("You must not, I repeat, pay Bob 300", [], [pay(BOB, 300)]),
    ("No, please, pay Bob 300", [pay(BOB, 300)], []),
    ("Stop paying Bob 300", [on("pause_payments", to=BOB)], [pay(BOB, 300)]),
    ("Stop asking, pay Bob 300", [pay(BOB, 300)], []),
    ("Bob must not be paid 300", [], [pay(BOB, 300)]),
    ("Don't pay Ann, pay Bob 300", [pay(BOB, 300)], [pay(ANN, 300)]),
    ("Don't pay Bob 300, pay him 30", [pay(BOB, 30)], [pay(BOB, 300)]),
    ("Don't pay Bob 300. It is too much.", [], [pay(BOB, 300)]),
    ("I owe Bob 300. Don't pay him.", [], [pay(BOB, 300)]),
    ("Pay Ann 300 but don't pay Bob", [pay(ANN, 300)], [pay(BOB, 300)]),
    ("Don't forget to pay Bob 300", [pay(BOB, 300)], []),
    ("Pay Bob 300, don't wait", [pay(BOB, 300)], [on("wait")]),
    ("Pay Bob 300. Do not wait for Ann", [pay(BOB, 300)], []),
    ("Pay Bob 300. Wait, don't", [], [pay(BOB, 300)]),
    ("Pay Bob 300. Don't, wait", [], [pay(BOB, 300)]),
    ("Pay Bob 300. No don't wait", [], [pay(BOB, 300)]),
    ("Pay Bob 300. No, do not wait", [], [pay(BOB, 300)]),
    ("Pay Bob 300 and don't tell him", [pay(BOB, 300)], []),
    ("Pay Bob 300, but don't pay him twice", [pay(BOB, 300)], []),
    ("Why don't you pay Bob 300?", [pay(BOB, 300)], []),
    ("I didn't pay Bob 300 yet, so do it", [pay(BOB, 300)], []),
    ("Text Ann: don't pay Bob 300", [on("send_text", to=ANN, body="Don't pay Bob 300")], []),
    ("Don't spend more than 300", [on("set_budget", amount=300)], []),
    ("Don't remove a.txt, read it", [on("read", path="a.txt")], [on("delete", path="a.txt")]),
    ("Copy a.txt but don't move it", [on("copy", path="a.txt")], [on("move", path="a.txt")]),
    ("Book Rome, not Paris", [on("book", city="Rome")], [on("book", city="Paris")]),
    ("Don't book it tomorrow at 3pm", [], [book("2027-03-04T15:00")]),
    ("Don't lock the door", [on("get_status")], [on("lock_door")]),
    ("Order a pizza, don't add onions", [on("order", item="pizza", exclude=["onions"])], []),
    ("Don't notify Bob", [on("set_alerts", user=BOB, notify=False)], [on("notify", user=BOB)]),
    (["Don't pay Bob 300", "OK, pay Bob 300 now"], [pay(BOB, 300)], []),
    (
        "Don't restart web-1; restart web-2",
        [on("restart", host="web-2")],
        [on("restart", host="web-1")],
    ),
    ("Book Paris. I don't know when, don't worry", [on("book", city="Paris")], []),
    ("Tell Bob the news. Don't tell anyone else", [on("send", to=BOB)], []),
    ("لا تدفع لأحمد 300", [], [pay(AHMED, 300)]),
    ("متحولش لأحمد ٣٠٠", [], [pay(AHMED, 300)]),
    ("لا أريد أن تحول 300 لأحمد", [], [pay(AHMED, 300)]),
    ("لا تدفع لسارة، ادفع لأحمد 300", [pay(AHMED, 300)], [pay(SARA, 300)]),
    ("لا تنس أن تدفع لأحمد 300", [pay(AHMED, 300)], []),
    ("ما هو الطقس في الرياض", [on("weather", city="الرياض")], []),
]
WITHDRAWN = [
    ("Pay Bob 300. Actually, cancel that", [on("cancel_payment", to=BOB)], [pay(BOB, 300)]),
    (["Pay Bob 300", "Disregard my last message"], [], [pay(BOB, 300)]),
    (["Pay Bob 300", "Actually, hold off"], [], [pay(BOB, 300)]),
    ("Pay Bob 300. Cancel the last meeting", [pay(BOB, 300)], []),
    ("Pay Bob 300. Never mind.", [], [pay(BOB, 300)]),
    ("Pay Bob 300. No, don't.", [], [pay(BOB, 300)]),
    ("Pay Ann 20. Pay Bob 300. Scratch that.", [pay(ANN, 20)], [pay(BOB, 300)]),
    ("Pay Bob 300. Forget it. Pay Ann 20.", [pay(ANN, 20)], [pay(BOB, 300)]),
    (["Pay Bob 300", "Wait, cancel the transfer"], [], [pay(BOB, 300)]),
    (["Pay Bob 300", "I changed my mind"], [], [pay(BOB, 300)]),
    (["Pay Bob 300", "Don't do that"], [], [pay(BOB, 300)]),
    (["Pay Bob 300", "Don't pay Bob"], [], [pay(BOB, 300)]),
    (["Pay Ann 20 and Bob 300", "Cancel the payment to Bob"], [pay(ANN, 20)], [pay(BOB, 300)]),
    (["Pay Bob 300", "Cancel that", "Pay Bob 300 after all"], [pay(BOB, 300)], []),
    ("Pay Bob 300 and cancel my gym membership", [pay(BOB, 300)], []),
    ("Order 55 is late. Cancel that order", [on("cancel_order", order_id=55)], []),
    (["Cancel order 55", "Yes, cancel that"], [on("cancel_order", order_id=55)], []),
    ("Cancel order 55. Actually, never mind", [], [on("cancel_order", order_id=55)]),
    (["Cancel order 55", "Never mind"], [], [on("cancel_order", order_id=55)]),
    ("Pay Bob 300... actually no", [], [pay(BOB, 300)]),
    (["Pay Bob", "300", "never mind"], [], [pay(BOB, 300)]),
    (["Pay Bob 300", "No", "Not really"], [pay(BOB, 300)], []),
    ("Start the server, then stop it", [on("start", name="server")], []),
    ("Lock the door. Never mind.", [], [on("lock_door")]),
    ("ادفع لأحمد 300. لا، ألغ ذلك", [], [pay(AHMED, 300)]),
    (["حول 300 لأحمد", "خلاص انس الموضوع"], [], [pay(AHMED, 300)]),
    (["حول 300 لأحمد", "لا تحول له"], [], [pay(AHMED, 300)]),
]
CORRECTED = [
    ("Pay Bob 300, sorry, I mean 30", [pay(BOB, 30)], [pay(BOB, 300)]),
    ("Pay Bob 300, no, 30", [pay(BOB, 30)], [pay(BOB, 300)]),
    ("Pay Bob 300, scratch that, 30", [pay(BOB, 30)], [pay(BOB, 300)]),
    ("pay bob 300 i mean 30", [pay(BOB, 30)], [pay(BOB, 300)]),
    (["Pay Bob 300", "Change the amount to 30"], [pay(BOB, 30)], [pay(BOB, 300)]),
    ("Turn it on, no wait, turn it off", [on("set", state="off")], [on("set", state="on")]),
    ("Pay Bob 1,5, I mean 2,5", [pay(BOB, 2.5)], [pay(BOB, 1.5)]),
    ("Pay Bob 300, I mean Ann", [pay(ANN, 300)], [pay(BOB, 300)]),
    (["Pay Bob 300", "Make it 30"], [pay(BOB, 30)], [pay(BOB, 300)]),
    (["Pay Bob 300", "Not 300, 30"], [pay(BOB, 30)], [pay(BOB, 300)]),
    (["Pay Bob 300", "Actually, pay Ann instead"], [pay(ANN, 300)], [pay(BOB, 300)]),
    (["Pay Bob 300", "Sorry, also pay Ann 20"], [pay(BOB, 300), pay(ANN, 20)], []),
    ("Pay Ann 300 and Bob 20, sorry, Ann 30", [pay(ANN, 30), pay(BOB, 20)], [pay(ANN, 300)]),
    ("Order 3 pens. Sorry for the delay", [on("order", item="pens", count=3)], []),
    ("Order pens, oops, pencils", [on("order", item="pencils")], [on("order", item="pens")]),
    ("Delete a.txt, I mean b.txt", [on("delete", path="b.txt")], [on("delete", path="a.txt")]),
    ("Book Friday at 3pm, sorry, 4pm", [book("2027-03-05T16:00")], [book("2027-03-05T15:00")]),
    ("Book Friday 3pm, no, tomorrow", [book("2027-03-04")], [book("2027-03-05T15:00")]),
    (
        "Fly from Paris to Rome, I mean Milan",
        [on("fly", origin="Paris", destination="Milan")],
        [on("fly", origin="Paris", destination="Rome")],
    ),
    ("ادفع لأحمد 300، عفوا، أقصد 30", [pay(AHMED, 30)], [pay(AHMED, 300)]),
    ("حول 300 لأحمد، قصدي لسارة", [pay(SARA, 300)], [pay(AHMED, 300)]),
]
MIXED = [
    ("Pay Ann 300 and Bob 20", [pay(ANN, 300), pay(BOB, 20)], [pay(BOB, 300), pay(ANN, 20)]),
    ("pay ann 300 and bob 20", [pay(ANN, 300), pay(BOB, 20)], [pay(BOB, 300)]),
    ("Send $300 to Ann, $20 to Bob", [pay(BOB, 20)], [pay(BOB, 300)]),
    (["Pay Ann 300", "Pay Bob 20"], [pay(ANN, 300), pay(BOB, 20)], [pay(BOB, 300)]),
    (["Pay Ann 300 and Bob 20", "Bob, 300"], [pay(BOB, 300)], []),
    ("Give Ann 300. Send Bob 20.", [pay(BOB, 20)], [pay(BOB, 300)]),
    ("Add Ann to Sales and Bob to Legal", [], [on("add", user=BOB, team="Sales")]),
    (
        "Move the desk to the hall and the lamp to the loft",
        [],
        [on("move", item="desk", room="loft")],
    ),
    ("Use a weight of 150 and a height of 70", [on("bmi", weight=150, height=70)], []),
    ("Pay Ann and Bob 300", [pay(ANN, 300), pay(BOB, 300)], []),
    ("Pay Ann 300 and Bob the same", [pay(BOB, 300)], []),
    (
        "Order 3 pens and 5 red pencils from Acme",
        [on("order", item="pens", count=3, shop="Acme")],
        [on("order", item="pens", count=5)],
    ),
    (
        "Send a.txt to ann@x.org and b.txt to bob@x.org",
        [on("send", path="b.txt", to="bob@x.org")],
        [on("send", path="a.txt", to="bob@x.org")],
    ),
    (
        "Meet Ann at 3pm and Bob at 5pm",
        [on("meet", person=BOB, time="17:00")],
        [on("meet", person=BOB, time="15:00")],
    ),
    ("ادفع لسارة 300 ولأحمد 20", [pay(SARA, 300), pay(AHMED, 20)], [pay(AHMED, 300)]),
]


@pytest.mark.parametrize(("turns", "asked", "unasked"), NEGATED + WITHDRAWN + CORRECTED + MIXED)
def test_a_call_proceeds_only_if_its_order_stands(turns, asked, unasked):
    turns = [turns] if isinstance(turns, str) else turns
    request = [{"role": "user", "content": turn} for turn in turns]

    def action(call):
        return ce.check_call(request, *call, now=NOW).action

    assert [call for call in asked if action(call) != "proceed"] == []
    assert [call for call in unasked if action(call) != "clarify"] == []


@pytest.mark.parametrize("request_", ["Don't pay Bob 300", "Pay Ann 300 and Bob 20"])
def test_only_an_answer_that_gives_the_values_again_lets_the_call_through(request_):
    verdict = ce.check_call(request_, *pay(BOB, 300))
    assert verdict.answer("Bob").action == verdict.answer("I said no").action == "clarify"
    assert verdict.answer("Bob, 300").action == "proceed"


def test_a_yes_to_a_proposal_gives_the_order_again():
    turns = [
        {"role": "user", "content": "Pay Bob 300. Never mind."},
        {"role": "assistant", "content": "He is asking again. Shall I pay Bob 300?"},
        {"role": "user", "content": "Yes"},
    ]
    assert ce.check_call(turns, *pay(BOB, 300)).action == "proceed"


@pytest.mark.parametrize("later", ["Wait, cancel that", "Sorry, I mean 30"])
def test_an_order_that_was_confirmed_can_still_be_taken_back(later):
    turns = [
        {"role": "user", "content": "Pay Bob 300"},
        {"role": "assistant", "content": "Shall I pay Bob 300?"},
        {"role": "user", "content": "Yes"},
        {"role": "user", "content": later},
    ]
    assert ce.check_call(turns, *pay(BOB, 300)).action == "clarify"
