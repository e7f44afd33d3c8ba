from rocm_images.engine.bake_log import BuildLog


def read(*lines):
    log = BuildLog()
    return log, [status for line in lines if (status := log.read(line))]


def test_progress_names_the_stage_and_the_file():
    _, statuses = read(
        "#7 [kernels compile 1/1] RUN sh /compile-kernels",
        "#7 0.512 -- Configuring done",
        "#7 9.1 [2/15] Building HIP object CMakeFiles/_C.dir/csrc/cache.hip.o",
        "#7 20.0 compiled 1 files, reused 14",
        "#9 [kernels] exporting to image",
        "#9 [kernels] exporting to image",
    )
    assert statuses == [
        "running the compile stage",
        "compiled 2/15: cache.hip",
        "compiled 1 files, reused 14",
        "storing kernels",
    ]


def test_the_first_error_is_shown_however_much_follows():
    log, _ = read(
        "#7 [compile 1/1] RUN sh /compile-kernels",
        "#8 1.0 error: of a step that goes on",
        "#7 2.0 a.cu:3:1: error: expected ';'",
        *[f"#7 3.0 note {number}" for number in range(900)],
        "#7 ERROR: process did not complete successfully",
    )
    assert log.excerpt().startswith("a.cu:3:1: error: expected ';'\n")
    assert log.excerpt().endswith("note 899")
    assert (log.failed_stage, log.machine_at_fault) == ("compile", False)


def test_a_network_fault_is_not_the_images():
    log, _ = read("#3 1.0 E: Temporary failure resolving 'mirror'", "#3 ERROR: exit code: 100")
    assert log.machine_at_fault


def refused_push(*reasons):
    error = "failed to push host/vllm-staging:part: errors:"
    lines = ["#28 [device] exporting to image", f"#28 ERROR: {error}", *reasons, "", "#40 CANCELED"]
    return read(*lines, f"ERROR: target device: failed to solve: {error}", *reasons, "", "more")[0]


def test_a_refused_push_is_shown_with_the_registrys_reasons():
    log = refused_push("unknown: blob unknown to registry", "denied: over quota")
    assert log.excerpt().endswith("errors:\nunknown: blob unknown to registry\ndenied: over quota")
    assert (log.push_failed, log.met_another_writer) == (True, False)


def test_another_writer_is_recognised_however_many_layers_it_held():
    reasons = ["provided digest did not match uploaded content", "blob unknown to registry"]
    assert refused_push(*reasons * 100).met_another_writer
    log, _ = read(*[f"#3 1.0 {reason}" for reason in reasons], "#3 ERROR: exit code: 1")
    assert (log.push_failed, log.met_another_writer) == (False, False)
