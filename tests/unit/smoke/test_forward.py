from runner.forward import passes


def test_short_rows_share_a_pass_and_a_long_one_goes_alone():
    assert list(passes([2100, 30, 200, 8, 300, 31])) == [[3, 1, 5], [2], [4], [0]]


def test_a_pass_has_few_rows_however_short_they_are():
    assert [len(group) for group in passes([1] * 40)] == [16, 16, 8]


def test_no_rows_need_no_pass():
    assert list(passes([])) == []
