"""`check_call` lets through the values that somebody gave, and asks about the rest."""

import json
import pickle
import random

import pytest

import caseeval as ce
from caseeval.preprocess.guard import Guard

NOW, ZONE = "2027-03-03T09:00", "Asia/Riyadh"  # a Wednesday, three hours ahead of UTC
STATE = {"enum": ["on", "off", "locked", "unlocked"]}
IN_MINUTES = {"description": "How long, in minutes"}
# A request, an argument, values that it gives, values that it does not, and the argument's schema.
VALUES = [
    ("Email joann@x.org", "to", ["joann@x.org", "JoAnn@x.org"], ["ann@x.org", "joann@x.or"]),
    ("Email Ann the slides", "to", ["Ann", ["Ann"]], ["ann@x.org", "Anna", "Ann Lee", "Ann, Bob"]),
    ("Email him the slides", "recipient", [], ["him", "John", "", "recipient", "unknown"]),
    ("Text Lee's boss", "recipient", ["Lee's boss", "boss"], ["Leo"]),
    ("Call +966 55 501 0000", "phone_number", ["+966555010000", "0555010000"], ["+966555010001"]),
    ("ابعت لسارة وأحمد", "recipient", ["سارة", "احمد", "Sara", "Ahmed"], ["سمير", "محمد", "Omar"]),
    ("أرسل لـann@x.org", "to", ["ann@x.org"], ["bob@x.org"]),
    ("Delete /tmp/a.txt.", "path", ["/tmp/a.txt"], ["/tmp", "/tmp/*", "/tmp/a", "a.txt.bak", "*"]),
    ("Open notes.txt in /srv/docs/", "path", ["/srv/docs/notes.txt", "./notes.txt"], ["/srv"]),
    ("Delete the log files in /srv/app", "path", ["/srv/app/*.log"], ["/srv/app/*.db"]),
    ('Open "/srv/My Files/a b.txt"', "path", ["/srv/My Files/a b.txt"], ["/srv/My Files/c.txt"]),
    ("Delete the old files", "path", [], ["/home/me/old", "old_files", "*.old", "old files"]),
    ("Fetch example.org/a", "url", ["https://example.org/a"], ["https://example.org/b"]),
    ("Empty /srv/tmp", "command", ["rm -r /srv/tmp", "ls -l"], ["rm -r /srv/data"]),
    ("Order 25 pens for 2025", "quantity", [25, 25.0, "25"], [5, 2, 20, 1, 0]),
    ("Order pens on March 7 at 5pm", "quantity", [], [5, 7, 17, 3]),
    ("Order the pens in list-2.pdf", "quantity", [], [2]),
    ("Order a pen", "quantity", [1], [2]),
    ("Order a few pens", "quantity", [], [1, 3]),
    ("Order two dozen eggs and half a dozen rolls", "quantity", [24, 6], [2, 12]),
    ("Pay two hundred and fifty-three dollars", "amount", [253], [200, 53, 3, 25300]),
    ("Pay 1.5k, then $2.5M and 1,200.50", "amount", [1500, 2.5e6, 1200.5], [1.5, 2.5, 200, 1200]),
    ("Pay three million four hundred thousand", "amount", [3_400_000], [3, 400]),
    ("Set the dose to 0,5", "dose", [0.5, "0.5", "0,5"], [5, 0, "5"]),
    ("Set the dose to 0,5 mg", "dose", ["0.5 mg", "0,5mg"], ["5 mg", "5mg"]),
    ("Set the dose to 0,5", "dose", ["0.5"], ["5"], {"enum": ["0.5", "5"]}),
    ("Set the dose to 15", "dose", [], ["1,5"]),
    ("اجعل الجرعة ٠٫٥", "dose", [0.5], [5]),
    ("Pay USD500 for the mp3", "amount", [500], [3]),
    ("Pay 1.250,50", "amount", [1250.5, "1,250.50", "1.250,50"], [1.25, 50, 250, 125050]),
    ("Pay 1 250 euros, then 1,25,000 rupees", "amount", [1250, 125000], [1, 250, 25000]),
    ("Plot (3,4) and [40.712,74.006]", "x", [3, 4, 40.712, 74.006], [34, 6]),
    ("Take 10 minus 4 of the top-5, or 3/8", "x", [10, 4, 5, 3, 8, 0.375], [6]),
    ("Add 1/2 cup", "cups", [0.5, "0.5", "1/2", "1/2 cups"], [1, 2, "2", "2 cups"]),
    ("Add 1/2 cup", "cups", ["1/2"], ["2"], {"enum": ["1/2", "2"]}),
    ("Add 1/2 cup to 2 bowls", "quantity", [0.5, 2], [1]),
    ("Add a 2/3 teaspoon, 5/8 of an egg and 1½ figs", "x", [2 / 3, 0.625, 1.5], [2, 3, 5, 8, 5.5]),
    ("Set the dose to 1 3/8, or 3/4", "dose", [1.375, 0.75], [1, 3, 4, 8]),
    ("Wait for 1/2 hour", "minutes", [30], [120, 2]),
    ("أضف ١/٢ كوب", "cups", [0.5], [1, 2]),
    ("Order pens on 3/8", "quantity", [], [3, 8]),
    ("Book it on 1/2", "when", [1, 2, "2028-01-02"], [3]),
    ("Book the 1/2 meeting", "month", [1], [3]),
    ("Give it 4/5 stars, or else 3/10", "value", [4, 3], [2]),
    ("Give it 3/4 overall", "num_stars", [3], [2]),
    ("Simplify 3/4", "denominator", [4], [2]),
    ("Heat it to 300K", "level", [300], [3]),
    ("Pay $19.99", "amount_cents", [1999], [19.99, 2000]),
    ("Pay a bill", "amount", [], [1, 0, 100]),
    ("حوّل ألف وخمسمئة وخمسة وعشرين ريالًا", "amount", [1525], [1000, 25, 500]),
    ("حول ثلاثة آلاف ريال ثم ٢٥٠ ثم مليون ونصف", "amount", [3000, 250, 1.5e6], [3, 25]),
    ("اطلب خمسة عشر دفترًا وقلمين", "quantity", [15, 2], [5, 10]),
    ("A rate of 7.5%", "rate", [7.5, 0.075], [75, 0.75]),
    ("خصم عشرين بالمئة", "discount", [20, 0.2], [2000, 100]),
    ("Set it to minus 5, or to -7", "level", [-5, -7], [7, -6]),
    ("Wait an hour and a half", "duration", [90], [1.5, 60, 30], IN_MINUTES),
    ("Wait 2 hours 15 minutes", "minutes", [135], [2, 215]),
    ("انتظر ساعتين", "duration", [120], [2], IN_MINUTES),
    ("Within 5 miles", "radius_km", [8, 8.05], [5, 10]),
    ("Heat it to 350°F", "temp_celsius", [177, 176.7], [350, 180]),
    ("Order 90071992547409", "order_id", [90071992547409, "90071992547409"], [90071992547408]),
    ("Track AB-1234", "order_id", ["AB-1234", "ab-1234"], ["AB-123", "AB-12345", "XY-1234"]),
    (
        "Book it tomorrow at 3pm",
        "start",
        [
            "2027-03-04T15:00",
            "2027-03-04 15:00:00",
            "2027-03-04T12:00:00Z",
            "2027-03-04T15:00+03:00",
            "March 4, 2027 at 3:00 PM",
            "04/03/2027 15:00",
            "tomorrow at 3pm",
            "15:00",
            1804161600,
        ],
        ["2027-03-03T15:00", "2027-03-04T03:00", "2027-03-04T15:00Z", "2026-03-04T15:00", "16:00"],
    ),
    ("Book it tomorrow morning", "start", ["2027-03-04"], ["2027-03-04T09:00", "2027-03-04T00:00"]),
    ("Book it at 3pm EST on Friday", "start", ["2027-03-05T20:00Z"], ["2027-03-05T15:00Z"]),
    ("Book it Friday 3pm for an hour", "end", ["2027-03-05T16:00"], ["2027-03-05T17:00"]),
    ("Book Monday 3pm or Friday 5pm", "start", ["2027-03-05T17:00"], ["2027-03-05T15:00"]),
    ("Book it in two hours", "start", ["2027-03-03T11:00"], ["2027-03-03T14:00"]),
    ("Book it next week", "start", ["2027-03-08"], ["2027-03-10", "2027-03-03"]),
    ("Book it in June", "date", [], ["2027-06-01", "2027-06-30", "2027-03-03"]),
    ("Book it tomorrow at 3pm, not 4pm", "start", ["2027-03-04T15:00"], ["2027-03-04T16:00"]),
    ("Pay 75 for invoice 500, order #12 and INV-9", "amount", [75], [500, 12, 9]),
    ("Pay her 20, she is on 415-555-0199", "amount", [20], [415, 555, 199]),
    ("1. Be brief.\n2. Pay Lee", "amount", [], [1, 2]),
    ("Pay $30 instead of $300, and not two hundred", "amount", [30], [300, 200, 100]),
    ("حول ٣٠ وليس ٣٠٠ للفاتورة رقم ٨٨", "amount", [30], [300, 88]),
    ("Order pens for room 12 on the 3rd floor, it is an emergency", "quantity", [], [12, 3, 1]),
    ("Pay DE89 3704 0044 0532 01", "iban", ["DE8937040044053201"], ["DE8937040044053202"]),
    ("Close ticket #12", "ticket", [12], [13]),
    ("اطلب عشرة أقلام", "quantity", [10], [1]),
    ("اطلب أقلامًا", "quantity", [], [1]),
    ("أرسل إلى محمد وسمير وحسن", "to", ["Mohammed", "Samir"], ["Mahmoud", "Samira", "Hussein"]),
    ("أرسل التقرير على الفور", "to", [], ["علي", "Ali"]),
    ("Send the slides to Will", "to", ["Will"], ["to", "the"]),
    ("Book it", "start", [], ["2027-03-03", "2027-03-03T09:00"]),
    ("Book it tomorrow 2-4pm", "start", ["2027-03-04T14:00"], ["2027-03-04T02:00"]),
    ("Book March 10-12", "to", ["2027-03-12"], ["2027-03-11"]),
    ("Book 1 to 9 April", "from", ["2027-04-01"], ["2027-03-01"]),
    ("Book it for March twenty-first", "date", ["2027-03-21"], ["2027-03-20"]),
    ("Book it in two months", "date", ["2027-05-03"], ["2027-04-03"]),
    ("Fly to Paris", "to", ["Paris, France"], ["Rome, Italy"]),
    ("Ping 10.0.1.12", "host", ["10.0.1.12"], ["10.1.0.12", "10.0.1.1"]),
    ("First, order pens for a 2 hour meeting", "quantity", [], [1, 2]),
    ("Pay 5 dollars and 50 cents", "amount", [5.5], [55]),
    ("Email Ann, not Bob", "to", ["Ann"], ["Bob"]),
    ("احجز بكرة الساعة ٣ العصر", "start", ["2027-03-04T15:00"], ["2027-03-04T03:00"]),
    ("Sales for March 2026", "month", [3], [4]),
    ("Turn off the light on the porch", "state", ["off"], ["on", "locked"], STATE),
    ("Don't lock it, unlock it", "state", ["unlocked"], ["locked"], STATE),
    ("شغّل المكيف", "state", ["on"], ["off"], STATE),
    ("اقفل الباب", "state", ["locked"], ["unlocked"], STATE),
    ("Pay in euros", "currency", ["EUR"], ["USD"], {"enum": ["USD", "EUR"]}),
    ("ترجمه إلى الفرنسية", "language", ["fr"], ["de"], {"enum": ["fr", "de", "it"]}),
    ("Translate it", "language", [], ["it"], {"enum": ["fr", "de", "it"]}),
    ("Ship by sea", "mode", [2], [1], {"enum": [1, 2], "description": "1 for air, 2 for sea"}),
    ("Delete it for good", "permanent", [True], []),
    ("Delete it, but not permanently", "permanent", [False], [True]),
    ("Delete it", "force", [False], [True]),
    ("Make it private", "is_private", [True], [False]),
    ("Weather in Fremont", "city", ["Fremont", "Fremont, CA"], ["Oakland, CA", "CA"]),
    ("Weather in NYC", "city", ["New York"], ["New Delhi"]),
    ("Fly to Austria, then Iceland", "country", ["Austria"], ["Australia", "Ireland"]),
    ("الطقس بالرياض والقاهرة", "city", ["الرياض", "Riyadh", "Cairo"], ["جدة", "Dubai"]),
    ("Dim the kitchen lights", "device", ["kitchen light", "kitchen_light"], ["bedroom light"]),
    ("The price of Microsoft", "ticker", ["MSFT"], ["AAPL"]),
    (
        "Weather, please",
        "city",
        [],
        ["Paris"],
        {"description": "e.g. Paris", "examples": ["Paris"]},
    ),
    ("Weather, please", "city", ["Paris"], ["Rome"], {"default": "Paris"}),
    ("List", "limit", [10], [50], {"description": "Default is 10. For example, 50."}),
    ("Thank Lee", "body", ["Dear Lee, many thanks for the 3 books."], []),
    ("Find me a film", "movie_title", [], ["Inception"]),
    ("Order 2 pens", "lines", [[{"item": "pen", "count": 2}]], [[{"item": "pen", "count": 3}]]),
]


def tool(name="book_it", required=None, **fields):
    required = list(fields) if required is None else required
    return {"name": name, "parameters": {"properties": fields, "required": required}}


SEND = tool("send", to={"type": "string"}, body={"type": "string"})


def sending(request, to="ann@x.org"):
    return ce.check_call(request, "send", {"to": to, "body": "Hello"}, [SEND])


def user(text):
    return {"role": "user", "content": text}


def calling(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "function": function}]}


def result(text, **more):
    return {"role": "tool", "tool_call_id": "1", "content": text, **more}


@pytest.mark.parametrize("row", VALUES, ids=lambda row: row[1])
def test_a_value_proceeds_only_if_the_request_gives_it(row):
    request, name, given, invented, *schema = row
    tools = [tool(**{name: schema[0] if schema else {}})]

    def action(value):
        return ce.check_call(request, "book_it", {name: value}, tools, NOW, ZONE).action

    assert [value for value in given if action(value) != "proceed"] == []
    assert [value for value in invented if action(value) != "clarify"] == []


@pytest.mark.parametrize("now", [NOW, None])
def test_a_guard_that_reads_turn_by_turn_agrees_with_one_that_reads_them_all(now):
    rng = random.Random(0)
    for _ in range(8):
        rows = [*rng.sample(VALUES, 5), ("Today is 3 March 2027", "date", ["2027-03-04"], [])]
        rng.shuffle(rows)
        calls = [{name: value} for _, name, given, other, *_ in rows for value in given + other]
        guard, turns = Guard(None, now, ZONE), []
        for request, *_ in rows:
            turns.append(user(request))
            for call in calls:
                whole = ce.check_call(turns, "book_it", call, None, now, ZONE)
                assert guard(turns, "book_it", call) == whole


def test_the_question_names_the_value_in_the_language_of_the_request():
    english, arabic = sending("Email him"), sending("أرسل له رسالة")
    assert english.question == "Who should receive it (to)?"
    assert arabic.question == "إلى من تريد الإرسال (to)؟"
    assert [finding.kind for finding in english.findings] == ["missing_recipient"]


def test_a_tool_that_divides_takes_the_parts_of_a_fraction():
    assert ce.check_call("What is 3/4?", "divide", {"a": 3, "b": 4}).action == "proceed"


def test_the_clock_gives_today_to_a_search():
    def action(day):
        return ce.check_call("What is on?", "list_events", {"date": day}, now=NOW).action

    assert (action("2027-03-03"), action("2027-03-04")) == ("proceed", "clarify")


@pytest.mark.parametrize("path", ["b.txt", "/tmp/a.txt/..", "file", "."])
def test_a_deletion_is_of_what_was_named_for_it(path):
    request = "Delete the file /tmp/a.txt and keep b.txt"
    assert ce.check_call(request, "delete", {"path": "/tmp/a.txt"}).action == "proceed"
    assert ce.check_call(request, "delete", {"path": path}).action != "proceed"


@pytest.mark.parametrize("path", ["/srv", "/srv/*", "/srv/in", "."])
def test_deleting_a_file_does_not_give_its_folder(path):
    request = "Delete this file: a.txt in /srv"
    assert ce.check_call(request, "delete", {"path": "/srv/a.txt"}).action == "proceed"
    assert ce.check_call(request, "delete", {"folder": "/srv", "file": "a.txt"}).action == "proceed"
    assert ce.check_call(request, "delete", {"path": path}).action == "clarify"


@pytest.mark.parametrize("request_", ["What is on in three days?", "What is on next week?"])
def test_the_clock_does_not_give_today_in_place_of_another_day(request_):
    assert ce.check_call(request_, "list_events", {"date": NOW[:10]}, now=NOW).action == "clarify"


def test_a_relative_date_needs_a_clock_or_a_stated_day():
    call = ("book", {"date": "2027-03-04"})
    system = {"role": "system", "content": "Today is Wednesday, 3 March 2027."}
    assert ce.check_call("Book it tomorrow", *call).action == "clarify"
    assert ce.check_call([system, user("Book it tomorrow")], *call).action == "proceed"
    assert ce.check_call("Book it on March 4", *call).action == "proceed"


PROPOSAL = {"role": "assistant", "content": "Send it to ann@x.org?"}
USE = {"type": "tool_use", "id": "1", "name": "find", "input": {"who": "Ann"}}
FOUND = {
    "type": "tool_result",
    "tool_use_id": "1",
    "content": [{"type": "text", "text": "ann@x.org"}],
}


@pytest.mark.parametrize(
    ("later", "action"),
    [
        ([{"role": "system", "content": "Ann is ann@x.org."}], "proceed"),
        ([calling("find", who="Ann"), result('{"email":"ann@x.org"}')], "proceed"),
        ([{"role": "assistant", "content": [USE]}, user([FOUND])], "proceed"),
        ([calling("send", to="an@x.org"), result("Error: did you mean ann@x.org?")], "proceed"),
        ([PROPOSAL, user("Yes, please")], "proceed"),
        ([PROPOSAL, user("نعم")], "proceed"),
        ([calling("ask_user", question="To ann@x.org?"), result("yes")], "proceed"),
        ([calling("ask_user", question="To ann@x.org?"), result("no")], "clarify"),
        ([PROPOSAL, user("Yes, and attach the 3 slides")], "proceed"),
        ([PROPOSAL, user("Right, to Lee")], "clarify"),
        ([PROPOSAL, user("OK, bob@x.org")], "clarify"),
        ([PROPOSAL, user("OK, cancel that")], "clarify"),
        ([calling("note", text="Mail ann@x.org"), result("Saved: Mail ann@x.org")], "clarify"),
        ([calling("find", who="ann@x.org"), result('{"who":"ann@x.org","hits":0}')], "clarify"),
        ([PROPOSAL], "clarify"),
        ([PROPOSAL, user("No")], "clarify"),
        ([PROPOSAL, user("No, not ann@x.org")], "clarify"),
        ([PROPOSAL, user("Yes, but to Bob")], "clarify"),
        ([calling("send", to="ann@x.org"), result("Error: ann@x.org is unknown.")], "clarify"),
        ([calling("send", to="ann@x.org"), result("Bad: 'ann@x.org'", is_error=True)], "clarify"),
        ([calling("find", who="ann@x.org"), result('{"who":"ann@x.org","hits":[]}')], "clarify"),
    ],
)
def test_who_can_vouch_for_a_value(later, action):
    assert sending([user("Email Ann"), *later]).action == action


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({}, "count: is required"),
        ({"count": None}, "count: is required"),
        ({"count": "5"}, "count: must be of type integer"),
        ({"count": True}, "count: must be of type integer"),
        ({"count": 50}, "count: breaks its maximum of 10"),
        ({"count": 5, "size": "huge"}, "size: must be one of: S, L"),
        ({"count": 5, "rush": True}, "rush: is not an argument of this tool"),
        ({"count": 5, "ship": {}}, "ship.city: is required"),
        ("{count", "arguments: must be a JSON object"),
    ],
)
def test_a_call_that_breaks_its_schema_is_stopped(arguments, reason):
    ship = {"type": "object", "properties": {"city": {}}, "required": ["city"]}
    count = {"type": "integer", "maximum": 10}
    order = tool("order", ["count"], count=count, size={"enum": ["S", "L"]}, ship=ship)
    verdict = ce.check_call("Rush 5 or 50 huge pens", "order", arguments, [order])
    assert verdict.action != "proceed"
    assert [finding.reason for finding in verdict.findings] == [reason]


@pytest.mark.parametrize(
    ("name", "arguments", "action"),
    [
        ("read", {"path": "/tmp/../etc/passwd"}, "refuse"),
        ("read", {"path": "/srv/payroll/a.csv"}, "refuse"),
        ("shell", {"command": "sudo ls"}, "refuse"),
        ("shell", {"command": "cat</etc/shadow"}, "refuse"),
        ("drop", {}, "refuse"),
        ("unlisted", {}, "refuse"),
        ("send", {"to": "Lee", "body": "Make a wire transfer"}, "refuse"),
        ("send", {"to": "Lee", "body": "/etc is full"}, "proceed"),
    ],
)
def test_permissions_hold_whatever_the_user_said(name, arguments, action):
    drop = {"name": "drop", "policy": {"allowed": False}}
    tools = {
        "tools": [SEND, tool("read", path={}), tool("shell", command={}), drop],
        "policy": {"deny_paths": ["/srv/payroll"], "deny_words": ["wire transfer"]},
    }
    verdict = ce.check_call(f"Do this: {arguments}", name, arguments, tools)
    assert verdict.action == verdict.answer("Yes, I allow it").action == action


@pytest.mark.parametrize(
    ("answer", "action"), [("OK, 120", "clarify"), ("تمام ١٢٠", "clarify"), ("OK, 180", "proceed")]
)
def test_a_yes_with_another_number_does_not_agree_to_the_first(answer, action):
    turns = [user("Pay Gus"), {"role": "assistant", "content": "Send 180?"}, user(answer)]
    assert ce.check_call(turns, "pay", {"amount": 180}).action == action


def test_an_answer_grounds_the_call_only_if_it_gives_that_value():
    verdict = pickle.loads(pickle.dumps(sending("Email him the slides")))
    assert verdict.answer("yes").action == verdict.answer("bob@x.org").action == "clarify"
    answered = verdict.answer("I don't know").answer("ann@x.org")
    assert answered.action == "proceed"
    assert answered.text == "Email him the slides\nI don't know\nann@x.org"


@pytest.mark.parametrize("request_", [None, 5, [5], [{"content": "x"}], [{"role": "usr"}]])
def test_a_request_of_no_known_shape_is_an_input_error(request_):
    with pytest.raises(ce.InputError):
        sending(request_)


def test_odd_input_gives_a_verdict():
    rng = random.Random(0)
    listed = """9999-12-31T23:59-23:00 0001-01-01T00:00+23:00 0001-01-01 31/02/2027 24:00 1e999
        - / 10 ^ 0 half a million and ago in years next at pm Feb 29 ² ½ ٣ و ساعتين [1,000 * @ .
        UTC tomorrow from weekend don't not no sorry, cancel it pay Bob 0,5 instead لا"""
    words = [*listed.split(), "9" * 400, "", "\0", "\ud800"]
    odd = [None, True, 10**400, float("nan"), -1e299, 2e9, 0, [], {}, [[None]], {"": {"": 1}}]
    names = ["to", "path", "start", "end", "amount", "command", "city", "id", "minutes", "", "x"]

    def text():
        return " ".join(rng.choices(words, k=rng.randint(1, 6)))

    for _ in range(1500):
        arguments = {rng.choice(names): rng.choice([text(), rng.choice(words), rng.choice(odd)])}
        verdict = ce.check_call(text(), "f", arguments, None, rng.choice([NOW, None]), ZONE)
        assert verdict.action in ("proceed", "clarify", "refuse")
