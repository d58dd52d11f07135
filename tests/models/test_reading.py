"""Files as people save them."""

import csv
import io
import unicodedata
import zipfile

import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from minigrad import InputError
from minigrad_models.corpus import text, vocabulary
from minigrad_models.corpus.reading import Reading
from minigrad_models.corpus.tables import Table
from minigrad_models.corpus.text import Document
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
        "sep=,\nname\n" + LIST,
        "Popular names\n\nname\n" + LIST,
    ],
)
def test_tables(read, table, column):
    assert read(table, "t.csv", column=column) == [NAMES]


def test_rows_may_leave_out_their_empty_cells(read):
    assert read("name,note\n" + LIST, "t.csv", column="name") == [NAMES]


@pytest.mark.parametrize("name", ["t.CSV", "t.tsv", "t.txt"])
def test_the_first_row_of_one_column_is_data_unless_it_is_a_usual_label(read, caplog, name):
    assert read("Emma\nAva\nEmma\n", name) == [["emma", "ava", "emma"]]
    assert read("Emma\n" + "서연\n" * 9, name) == [["emma"] + ["서연"] * 9] and not caplog.text
    assert read("First name\n" + LIST, name) == read("Child\n" + LIST, name, header=True) == [NAMES]
    assert "'First name'" in caplog.text and "--no-header" in caplog.text
    assert read("Name\n" + LIST, name, header=False) == [["name", *NAMES]]


@pytest.mark.parametrize(
    ("table", "remark"),
    [
        (TABLE + "name,count\n", "1 repeat(s) of the header are left out, the first on line 7"),
        (TABLE + ",7\n", "1 row(s) with nothing in the chosen column"),
        (TABLE + "Total,15\n", "Line 7 is taken as a row of totals"),
        ("Pupils\n" + TABLE, "above line 2 are taken as a title"),
    ],
)
def test_no_row_is_left_out_in_silence(read, caplog, table, remark):
    assert read(table, "t.csv", column="name") == [NAMES] and remark in caplog.text


cells = st.text('a ,;\t"\n', max_size=8).map(lambda inside: f"a{inside}a") | st.just('"a" , "a"')


@given(st.lists(st.lists(cells, min_size=2, max_size=2), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_what_a_spreadsheet_writes_is_read_back_unaltered(rows, separator):
    rows, file = [*rows, ['He said "hi" , then left', "a"]], io.StringIO()
    csv.writer(file, delimiter=separator, lineterminator="\n").writerows(rows)
    assert [cells for _, cells in Table.parse(file.getvalue(), "t", separator).rows] == rows


def test_no_cell_turns_quoting_off(read):
    long, limit = "word " * 30_000 + "end", csv.field_size_limit()
    assert read(f'id\tbody\n1\t"a\nb"\n2\t{long}\n', "t.tsv", task="text", column="body") == [["a", "b", long]]
    assert csv.field_size_limit() == limit
    table = 'q\ta\nx\t"one\ntwo\tthree"\n'
    assert read(table + 'y\t"a ""b"""\n', task="pairs", column="q")[1] == ["one two three", 'a "b"']
    assert read(table, task="pairs", column="q", quotes=True)[1] == ["one two three"]
    assert read('q,a\nx,"```\nb\n```\n"\n', task="pairs", column="q")[1] == ["``` b ```"]


def test_a_table_without_a_header_may_have_empty_cells_at_the_end(read):
    table = "a,b,\nc,d,note\ne,f,\n"
    assert read(table, task="pairs", column=1, target=2) == [["a", "c", "e"], ["b", "d", "f"]]


def workbook(*sheets):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for i, row in enumerate(rows):
                sheet.write_row(i, 0, row)
    return file.getvalue()


def test_a_workbook_reads_like_the_clean_file(read, caplog):
    rows = [line.split(",") for line in TABLE.splitlines()]
    assert read(workbook([], rows), "t.xlsx", column="name") == [NAMES] and not caplog.text
    assert read(workbook([[name] for name in LIST.splitlines()], rows), "t.xlsx") == [NAMES]
    assert "Only the first, 'Sheet1'" in caplog.text
    pairs = workbook([["question", "answer"], ["1,2;3", 5], ['"a"\tb\nc', 0.1 + 0.2], ["1<2", True]])
    assert read(pairs, "t.xlsx", task="pairs", separator="_") == [["1,2;3", '"a" b c', "1<2"], ["5", "0.3", "TRUE"]]


def test_the_sheet_that_has_the_named_columns_is_read(read, caplog):
    book = workbook([["Read me first"]], [["id", "Name"], [1, "io"]], [["name", "code"], ["rhea", "r"]])
    assert read(book, "t.xlsx", column="name") == [["io"]] and "'Sheet2', is read" in caplog.text
    assert read(book, "t.xlsx", task="pairs", column="name", target="code") == [["rhea"], ["r"]]
    with pytest.raises(InputError, match=r"no column 'age'.*Read me first"):
        read(book, "t.xlsx", column="age")


def names_and(write, sheet=0):
    """A workbook with NAMES in its first sheet, after `write(book, sheet)` to that sheet or the second."""
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheets = [book.add_worksheet() for _ in range(2)]
        sheets[0].write_column(0, 0, NAMES), sheets[1].write("A1", "notes")
        write(book, sheets[sheet])
    return file.getvalue()


def test_a_far_cell_matters_only_if_it_is_filled_and_in_the_sheet_that_is_read(read):
    def filled(book, sheet):
        sheet.write("XFD1048576", "x")  # loading this would take 550 GB

    def coloured(book, sheet):
        sheet.write_blank("XFD1048576", None, book.add_format({"bg_color": "red"}))

    assert read(names_and(filled, 1), "t.xlsx") == read(names_and(coloured), "t.xlsx") == [NAMES]
    with pytest.raises(InputError, match=r"'Sheet1'.*row 1,048,576 and column 16,384.*limit of 10,000,000 cells"):
        read(names_and(filled), "t.xlsx")


@pytest.mark.parametrize(("number", "style"), [(1e12, "[h]:mm:ss"), (-1e15, "yyyy-mm-dd"), (-1e300, "[h]:mm")])
def test_a_number_too_large_for_its_date_format(read, number, style):
    book = names_and(lambda book, sheet: sheet.write("A3", number, book.add_format({"num_format": style})))
    with pytest.raises(InputError, match=r"row 3 of sheet 'Sheet1'.*Format that cell as a number"):
        read(book, "t.xlsx")


def test_archives_and_workbooks_past_the_limit_are_refused(read, monkeypatch):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("names.txt", LIST)
    for content in file.getvalue(), workbook([["a"]])[:500]:
        with pytest.raises(InputError, match="not an Excel workbook"):
            read(content, "t.xlsx")
    monkeypatch.setattr(text, "MAX_FILE_BYTES", 100_000)
    for rows in [[f"{i:1000}"] for i in range(200)], [["a" * 1000]] * 200:
        with pytest.raises(InputError, match="unpacks to more"):
            read(workbook(rows), "t.xlsx")


def test_excels_unicode_text_reads_like_the_clean_file(read):
    assert read(TABLE.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"), column="name") == [NAMES]
    assert read(("\ufeff" + LIST).encode("utf-16-be")) == read(LIST.encode("utf-16")) == [NAMES]
    assert read('Al\r\n"Lee, Jo"\r\n"Bo ""B"""\r\n'.encode("utf-16")) == [["al", "lee, jo", 'bo "b"']]


def test_a_first_row_is_a_header_in_a_spreadsheet_unless_it_looks_like_data(read):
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
    assert "quotation marks are kept" in caplog.text
    assert read('"Hi\ta\nBye"\tb\n', task="pairs", quotes=False) == [['"Hi', 'Bye"'], ["a", "b"]]
    table = 'id,Answer,Question\n1,"a, b","say ""c"""\n2,,d\n3,e,f\n'
    assert read(table, "t.csv", task="pairs", column="question", target="answer") == [['say "c"', "f"], ["a, b", "e"]]
    assert "1 row(s) with no question or no answer" in caplog.text
    assert read("a => b\nc => d", task="pairs", separator="=>", target=1) == [["b", "d"], ["a", "c"]]
    assert read("question\tanswer\na\tb\n", task="pairs", separator="\\t") == [["a"], ["b"]]
    assert read("Answer,Question\na,b\n", "t.csv", task="pairs") == [["b"], ["a"]]
    assert read("id,Answer,Question,Remarks\n1,a,b,\n", "t.csv", task="pairs") == [["b"], ["a"]]
    assert read("May 1_5-1\n6/2_6-2\n", task="pairs", separator="_") == [["May 1", "6/2"], ["5-1", "6-2"]]


def test_questions_are_lines_unless_they_come_as_the_training_file_did():
    def questions(text, **options):
        return Reading("pairs", **options).questions(Document("input", text), False, "ab")

    assert questions('a,b\n"a" "b",\n') == questions('a,b\n"a" "b",\n', column="q") == ["a,b", '"a" "b",']
    assert questions("a\tb\nb\n") == questions("id;Q\n1;a\n2;b\n", column="q") == ["a", "b"]
    assert questions("b_a\nb_\n", separator="_", column=2) == questions("a\n\n") == ["a", ""]
    assert questions("id,q\n1,\n\n,\n2,b\n", column="q") == ["", "", "", "b"]
    assert questions("b\n\ta\na\tb\n") == questions("Answer,Question\na,b\na,\nb,a\n") == ["b", "", "a"]
    assert questions("Quiz\n\nid,question,answer\n1,a,b\n") == questions("```\na\n```\n") == ["a"]
    assert questions("a\nq\nb\n", column="q") == ["a", "q", "b"]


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
        ("Zoë\n".encode("cp1252"), {}, "--encoding cp1252.*cp949"),
        ("Bo\n".encode("utf-16-le"), {}, "--encoding .*utf-16-le"),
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
        ("a,b\nc, d,e\nf,g\n", {"task": "pairs", "column": 1, "target": 2, "header": False}, "line 2, has 3 cells"),
        ("a,b,\nc, d,e,\nf,g,\n", {"task": "pairs", "column": 1, "target": 2}, "line 2, has 3 cells"),
        ("a, b,c\nd, e,f\ng,h\n", {"task": "pairs"}, "line 1, has 3 cells"),
        ("a,1\nb, c,2\nd,3\n", {"column": 1}, "line 2, has 3 cells"),
        ('"Hi\ta\nBye"\tb\n', {"task": "pairs"}, "line 1.*--quotes.*--no-quotes"),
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
    words = Vocabulary.of(["a b a\nc", "b d a"], of_words=True)
    assert words.left_out == 2
    assert words.encode("b  a\nc").tolist() == [3, 2, END, UNKNOWN]
    assert words.decode([3, 2, END, 2]) == "b a\na"
