"""Files as people save them."""

import unicodedata

import pytest

from minigrad import InputError
from minigrad_models.corpus import text, vocabulary
from minigrad_models.corpus.reading import Reading
from minigrad_models.corpus.vocabulary import END, UNKNOWN, Vocabulary

NAMES = ["zoë", "서연", "mary ann", "o'neil", "bo"]
LIST = "Zoë\n서연\nMary Ann\nO'Neil\nBo\n"
TABLE = "name,count\nZoë,5\n서연,4\nMary Ann,3\nO'Neil,2\nBo,1\n"
HABITS = {
    "clean": lambda s: s,
    "bom": lambda s: "\ufeff" + s,
    "crlf": lambda s: s.replace("\n", "\r\n"),
    "cr": lambda s: s.replace("\n", "\r"),
    "no final newline": lambda s: s.rstrip(),
    "blank lines around": lambda s: f"\n \n{s}\n\n",
    "trailing spaces": lambda s: s.replace("\n", " \u00a0\n"),
    "no-break spaces": lambda s: s.replace(" ", "\u00a0"),
    "decomposed": lambda s: unicodedata.normalize("NFD", s),
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.txt", encoding=None, as_before=False, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return Reading(**options).read(tmp_path / name, encoding, as_before)

    return read


@pytest.mark.parametrize("habit", HABITS)
def test_habits_change_nothing_in_any_task(read, habit):
    saved = HABITS[habit]
    assert read(saved(LIST)) == read(saved(TABLE), "t.csv", column="name") == [NAMES]
    assert read(saved("Zoë,\n\n  서연\n"), task="text") == [["Zoë,", "", "  서연"]]
    assert read(saved("Zoë  is\n\n 서연\n"), task="words") == [["Zoë is", "서연"]]
    assert read(saved("1+1 _2 \nZoë _서연\n"), task="pairs", separator="_") == [["1+1", "Zoë"], ["2", "서연"]]


def test_stray_spaces_and_case(read):
    assert read("  Zoë\t\n\n서연\nMary   Ann\n \nO'Neil\n\ufeffBo") == [NAMES]
    assert read(LIST, keep_case=True) == [LIST.splitlines()]
    assert read("To Be", task="text", keep_case=False) == [["to be"]]


@pytest.mark.parametrize("column", ["name", " NAME", "1"])
@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        TABLE.replace(",", "\t"),
        TABLE.replace(",", ";").replace("\n", ",5\n").replace("count,5", "count"),
        TABLE.replace(",", " , "),
        TABLE.replace("\n", ",\n") + ",,\n",
        "\n".join('"' + line.replace(",", '" ,"') + '" ' for line in TABLE.splitlines()),
        TABLE.replace("Mary Ann", '"Mary\nAnn"'),
        TABLE.replace("name,count", "Name,Count"),
        "Popular names\n\n" + TABLE,
        "Popular names,\nExported,2024-05-01\n" + TABLE,
        "sep=;\n" + TABLE.replace(",", ";"),
        f"```csv\n{TABLE}```\n",
        TABLE + "Total,15\n",
        TABLE.replace("Bo,1", "name,count\n,7\nBo,1"),
        "name\n" + LIST,
    ],
)
def test_tables(read, table, column):
    assert read(table, "t.csv", column=column) == [NAMES]


def test_rows_may_leave_out_their_empty_cells(read):
    assert read("name,note\n" + LIST, "t.csv", column="name") == [NAMES]


def test_a_first_row_is_a_header_in_a_spreadsheet_unless_it_looks_like_data(read, caplog):
    assert read("Child\n" + LIST, "t.CSV") == [NAMES]
    assert "'Child'" in caplog.text and "--no-header" in caplog.text
    assert read(LIST, "t.csv", header=False) == [NAMES]
    assert read(TABLE.removeprefix("name,count\n"), "t.csv", column=1) == [NAMES]
    assert read(TABLE.replace("name,", "child,"), "t.txt", column=1) == [NAMES]
    assert read("Column1\n" + LIST, "t.csv") == [NAMES]
    assert read("en\tko\n" + "Hi\t안녕\n" * 5, task="pairs") == [["Hi"] * 5, ["안녕"] * 5]
    assert read("Hi.\t안녕\nGo!\t가\n", "t.tsv", task="pairs") == [["Hi.", "Go!"], ["안녕", "가"]]
    assert read("child,2024\nBo,1\n", "t.csv", column="2024") == [["1"]]


def test_pairs(read, caplog):
    quotes = '"Who?" "Me."\t"누구?"\tcredit 1\n"Hi, you\t안녕\tcredit 2\nBye"\t잘 가\tcredit 3\n'
    assert read(quotes, task="pairs") == [['"Who?" "Me."', '"Hi, you', 'Bye"'], ['"누구?"', "안녕", "잘 가"]]
    assert read('"Hi\ta\nBye"\tb\n', task="pairs") == [['"Hi', 'Bye"'], ["a", "b"]]
    table = 'id,Answer,Question\n1,"a, b","say ""c"""\n2,,d\n3,e,f\n'
    assert read(table, "t.csv", task="pairs", column="question", target="answer") == [['say "c"', "f"], ["a, b", "e"]]
    assert "1 row(s) with no question or no answer" in caplog.text
    assert read("a => b\nc => d", task="pairs", separator="=>", target=1) == [["b", "d"], ["a", "c"]]
    assert read("question\tanswer\na\tb\n", task="pairs", separator="\\t") == [["a"], ["b"]]
    assert read("Answer,Question\na,b\n", "t.csv", task="pairs") == [["b"], ["a"]]
    assert read("May 1_5-1\n6/2_6-2\n", task="pairs", separator="_") == [["May 1", "6/2"], ["5-1", "6-2"]]


def test_questions_are_lines_unless_they_come_as_the_training_file_did():
    def questions(text, **options):
        return Reading("pairs", **options).questions(text, "input", False, "ab")

    assert questions('a,b\n"a" "b",\n') == questions('a,b\n"a" "b",\n', column="q") == ["a,b", '"a" "b",']
    assert questions("a\tb\nb\n") == questions("id;Q\n1;a\n2;b\n", column="q") == ["a", "b"]
    assert questions("b_a\nb\n", separator="_", column=2) == ["a", "b"]


def test_a_column_chosen_for_another_file_need_not_apply_to_a_list(read):
    assert read(LIST, column="name", as_before=True) == read(TABLE, column="name", as_before=True) == [NAMES]


def test_other_encodings(read):
    assert read(LIST.encode("utf-16"), encoding="utf-16") == [NAMES]
    assert read("서연\n".encode("cp949"), encoding="cp949") == [["서연"]]


@pytest.mark.parametrize(
    ("content", "options", "way_out"),
    [
        ("", {}, "is empty"),
        (" \n\n", {"task": "text"}, "is empty"),
        ("name,count\n", {"name": "t.csv", "column": "name"}, "no data"),
        ("", {"task": "pairs"}, "is empty"),
        ("서연\n".encode("cp949"), {}, "--encoding cp949 or --encoding utf-16"),
        (LIST.encode("utf-16"), {}, "--encoding cp949 or --encoding utf-16"),
        ("Bo\n".encode("utf-16-le"), {}, "--encoding cp949 or --encoding utf-16"),
        (bytes(range(256)), {}, "binary"),
        ("Bo\n\x1b[31mAl\n", {}, r"U\+001B on line 2"),
        (LIST, {"encoding": "base64"}, "not a text encoding"),
        (TABLE, {"name": "t.csv"}, "2 columns .*--column"),
        (TABLE, {}, "2 columns .*--column"),
        ("id,q,a\n1,b,c\n", {"name": "t.csv", "task": "pairs"}, "--column and --target"),
        (TABLE, {"column": "nme"}, "no column 'nme'.*'name', 'count'"),
        (TABLE, {"column": 3}, "no column '3'"),
        (TABLE, {"column": 0}, "a number from 1"),
        ("name,Name\na,b\n", {"column": "name"}, "2 columns called"),
        (TABLE + "Smith, Jo,9\n", {"column": "name"}, "line 7, has 3 cells"),
        (TABLE.replace("Zoë", '"Zoë'), {"column": "name"}, "line 2.*Close each quoted cell"),
        ("1+1_2\n2+2_4\n", {"task": "pairs"}, "--separator _"),
        ("a_b\n" + "cd\n" * 5, {"task": "pairs", "separator": "_"}, "no question or no answer"),
        (TABLE, {"task": "pairs", "column": "name", "target": 1}, "same column"),
        ("It was late, and dark.\nNobody came to the door.\n", {}, "prose.*--task text"),
        ("It was late, and dark.\nNobody came, of course.\n", {}, "prose.*--task text"),
        ("a" * 1001, {}, "limit is 1,000"),
        (LIST, {"target": 2}, "--task pairs"),
    ],
)
def test_bad_input_gets_one_line_with_the_way_out(read, content, options, way_out):
    with pytest.raises(InputError, match=way_out) as refusal:
        read(content, **options)
    assert str(refusal.value).isprintable()


def test_limits_on_file_size_and_vocabulary(read, monkeypatch):
    monkeypatch.setattr(text, "MAX_FILE_BYTES", 10)
    with pytest.raises(InputError, match="larger than the limit"):
        read(LIST)
    with pytest.raises(InputError, match="limit on the vocabulary"):
        Vocabulary.of("".join(map(chr, range(0x20000, 0x20000 + 20_001))))


def test_words_past_the_limit_share_one_token(monkeypatch):
    monkeypatch.setattr(vocabulary, "MAX_TOKENS", 2)
    words = Vocabulary.of("a b a\nc b d a", of_words=True)
    assert words.left_out == 2
    assert words.encode("b  a\nc").tolist() == [3, 2, END, UNKNOWN]
    assert words.decode([3, 2, END, 2]) == "b a\na"
