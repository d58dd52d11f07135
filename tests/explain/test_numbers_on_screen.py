"""What a browser shows, against backward passes written out in NumPy."""

import re

import numpy as np

import minigrad as mg
from minigrad_models.explaining import trace_checkpoint
from tests.cli.test_explain import saved
from tests.explain.cases import CASES, T, traced

NUMBER = r"−?\d+(?:\.\d+)?(?:e−?\d+)?"


def numbers(text):
    return [float(found.replace("−", "-")) for found in re.findall(NUMBER, text)]


def close(shown, expected, digits=4):
    np.testing.assert_allclose(shown, expected, rtol=6 * 10.0**-digits, atol=1e-7)


def go(page, t, steps=T, backward=True, player="model"):
    page.fill(f"#{player}-position", str(2 * steps - 1 - t if backward else t))


def choose_units(page, *units):
    for i, unit in enumerate(units):
        page.select_option(f"#unit{i}", label=str(list(unit)))


def check_worksheet(page, **lines):
    """Each line must hold its array's values at the units that the heading names."""
    heading, *rows = page.eval_on_selector_all(
        "#worksheet tr", "rows => rows.map((row) => [row.dataset.key, [...row.cells].slice(1).map((c) => c.innerText)])"
    )
    units, shown = [tuple(map(int, numbers(unit))) for unit in heading[1]], dict(rows)
    for key, expected in lines.items():
        close(numbers(" ".join(shown[key])), [expected[unit] for unit in units])
    return units


def check_running_sum(page, gradient):
    name = page.text_content("#running-sum").split(" = ")[0]
    close(numbers(page.text_content("#sum-after")), [gradient[tuple(map(int, numbers(name)))]])


def test_one_unit(open_page):
    Wx, Wh, b, xs, targets = 0.7, -1.3, 0.1, [1.0, 0.25, -1.0], [0.5, 1.0, -0.4]
    hs = [0.0]
    for x in xs:
        hs.append(np.tanh(x * Wx + hs[-1] * Wh + b))
    with open_page(traced(CASES["scalar"]).html()) as page:
        for name, value in {"Wx": Wx, "Wh": Wh, "b": b, "x1": xs[1], "target2": targets[2]}.items():
            page.fill(f"#toy-{name}", str(value))
        page.fill("#toy-b", "")  # half-typed input leaves the last number in place

        def results():
            return numbers(" ".join(page.locator("#toy-lines td:last-child").all_text_contents()))

        for t in range(3):
            close(results(), [np.arctanh(hs[t + 1]), hs[t + 1], (hs[t + 1] - targets[t]) ** 2 / 2])
            page.click("#toy-next")
        ds, sums = 0, np.zeros(3)
        for t in reversed(range(3)):
            dy, slope = hs[t + 1] - targets[t], 1 - hs[t + 1] ** 2
            da = (dy + ds) * slope
            sums += da * np.array([xs[t], hs[t], 1])
            close(results(), [dy, ds, dy + ds, slope, da, *sums, da * Wh])
            ds = da * Wh
            page.keyboard.press("ArrowRight")
        close(numbers(page.text_content("#toy-check")), [*sums, *sums])
        close(numbers(page.text_content("#toy-product"))[5], (1 - hs[3] ** 2) * Wh * (1 - hs[2] ** 2) * Wh)


def test_updates_lower_the_loss_unless_a_steep_network_is_not_clipped(open_page):
    def loss(w, xs, targets):
        _, hs = mg.unroll(lambda h, x: 2 * (np.tanh(x * w[0] + h * w[1] + w[2]),), np.zeros(1), np.array([xs]))
        return np.sum((hs - targets) ** 2) / 2

    gentle, steep = ([1, 0.8, 0], [1, 0.5, -1], [0.5, 1, 0]), ([1, 5, 0], [0.0, 0, 0], [0, 0.2, 0.8])
    with open_page(traced(CASES["scalar"]).html()) as page:
        for name, (w, *data), limit, verdict in [
            ("gentle", gentle, 1e9, "fallen"),
            ("steep", steep, 1e9, "risen"),
            ("steep", steep, 0.1, "fallen"),
        ]:
            page.click(f"#net-{name}")
            page.set_checked("#clips", limit < 1)
            page.click("#update-ten")
            w = np.array(w, float)
            for _ in range(10):
                mg.clip_by_norm([g := mg.grad(loss)(w, *data)], limit)
                w -= 0.2 * g
            close(numbers(" ".join(page.locator("#descent-lines td:last-child").all_text_contents())), w)
            words = page.text_content("#descent-readout")
            close(numbers(words)[2], loss(w, *data), digits=3)
            assert verdict in words and ("stuck" in words) == (verdict == "risen")


def test_an_rnn(open_page):
    _, h, xs, (Wx, Wh, b), _ = CASES["rnn_cell"]
    with open_page(traced(CASES["rnn_cell"]).html()) as page:
        choose_units(page, (1, 2), (0, 0), (1, 3))
        hs = [h]
        for t in range(T):
            hs.append(np.tanh(a := xs[:, t] @ Wx + hs[t] @ Wh + b))
            go(page, t, backward=False)
            check_worksheet(page, before=hs[t], input=xs[:, t] @ Wx, recurrent=hs[t] @ Wh, a=a, after=hs[-1])
        ds, dWh = 0 * h, 0 * Wh
        for t in reversed(range(T)):
            dy, slope = np.cos(hs[t + 1] + t), 1 - hs[t + 1] ** 2
            da = (dy + ds) * slope
            dWh += hs[t].T @ da
            go(page, t)
            units = check_worksheet(page, dy=dy, ds=ds, dh=dy + ds, factor=slope, da=da, past=da @ Wh.T)
            check_running_sum(page, dWh)
            ds = da @ Wh.T
            close(numbers(page.locator("#model-chain .rail .arrow").nth(t).text_content()), [ds[1, 2]], digits=3)
        assert units == [(1, 2), (0, 0), (1, 3)]

        page.select_option("#path-loss", "4")
        page.select_option("#path-step", "2")
        path = [np.cos(hs[5] + 4)]
        for t in 4, 3:
            path += [da := path[-1] * (1 - hs[t + 1] ** 2), da @ Wh.T]
        norms = np.linalg.norm(path, axis=(1, 2))
        product = page.text_content("#path-readout").split("multiplies it: ")[1].split(" arrives")[0]
        close(numbers(product), [norms[0], *norms[1:] / norms[:-1], norms[-1]], digits=3)


def test_an_lstm(open_page):
    _, (h, c), xs, (Wx, Wh, b), _ = CASES["lstm_cell"]
    with open_page(traced(CASES["lstm_cell"]).html()) as page:
        choose_units(page, (1, 1))
        steps = []
        for t in range(T):
            f, g, i, o = np.split(xs[:, t] @ Wx + h @ Wh + b, 4, axis=1)
            f, g, i, o = 1 / (1 + np.exp(-f)), np.tanh(g), 1 / (1 + np.exp(-i)), 1 / (1 + np.exp(-o))
            steps.append((h, c, f, g, i, o, c := f * c + i * g, h := o * np.tanh(c)))
            go(page, t, backward=False)
            check_worksheet(page, f=f, g=g, i=i, o=o, after_c=c, after=h)
        ds, ds_c, dWh = 0 * h, 0 * c, 0 * Wh
        for t, (h_prev, c_prev, f, g, i, o, c, h) in reversed(list(enumerate(steps))):
            dh = np.cos(h + t) + ds
            dc = ds_c + dh * o * (1 - np.tanh(c) ** 2)
            da = np.hstack(
                [dc * c_prev * f * (1 - f), dc * i * (1 - g**2), dc * g * i * (1 - i), dh * np.tanh(c) * o * (1 - o)]
            )
            dWh += h_prev.T @ da
            go(page, t)
            check_worksheet(page, ds=ds, dh=dh, ds_c=ds_c, dc=dc, factor=f, past_c=dc * f, past=da @ Wh.T)
            check_running_sum(page, dWh)
            ds, ds_c = da @ Wh.T, dc * f
            along_c = page.locator("#model-chain .rail").first.locator(".arrow").nth(t)
            close(numbers(along_c.text_content()), [ds_c[1, 1]], digits=3)

        page.select_option("#path-loss", "4")
        page.select_option("#path-step", "2")
        gates = [steps[t][2][1, 1] for t in (4, 3)]
        product = page.text_content("#path-readout").split("forget gates: ")[1]
        close(numbers(product)[:3], [*gates, np.prod(gates)], digits=3)


def test_a_dict_state(open_page):
    cell, state, xs, (Wx, Wh), _ = CASES["dict_state"]
    states = [state]
    for t in range(T):
        states.append(cell(states[t], xs[:, t], Wx, Wh)[0])
    with open_page(traced(CASES["dict_state"]).html()) as page:
        dfast, dslow, dWh = 0 * state["fast"], 0 * state["slow"], 0 * Wh
        for t in reversed(range(T)):
            dy, slope = np.cos(states[t + 1]["fast"] + t), 1 - states[t + 1]["fast"] ** 2
            via_loss, via_future = (dy * slope) @ Wh.T, (dfast * slope) @ Wh.T + 0.9 * dslow
            dWh += states[t]["slow"].T @ ((dy + dfast) * slope)
            go(page, t)
            page.select_option("#sheet", label="fast")
            check_worksheet(page, dy=dy, ds=dfast, dh=dy + dfast, past=0.5 * dslow)
            page.select_option("#sheet", label="slow")
            check_worksheet(page, ds=dslow, via_loss=via_loss, via_future=via_future, past=via_loss + via_future)
            check_running_sum(page, dWh)
            dfast, dslow = 0.5 * dslow, via_loss + via_future


def test_a_matrix_state(open_page):
    cell, S, xs, (W,), _ = CASES["matrix_state"]
    ys = mg.unroll(cell, S, xs, W)[1]
    with open_page(traced(CASES["matrix_state"]).html()) as page:
        choose_units(page, (1, 2, 0), (0, 1, 3), (1, 0, 2))
        ds, dW = 0 * S, 0 * W
        for t in reversed(range(T)):
            x, dy = xs[:, t], np.cos(ys[:, t] + t)
            own = x[:, :, None] * dy[:, None]
            dW += x.T @ np.einsum("nd,ndh->nh", x, own + ds)
            go(page, t)
            check_worksheet(page, ds=ds, via_loss=0.8 * own, via_future=0.8 * ds, past=0.8 * (own + ds))
            check_running_sum(page, dW)
            ds = 0.8 * (own + ds)
        page.select_option("#sheet", label="y")
        check_worksheet(page, dy=dy)


def test_a_model_of_pairs(open_page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    checkpoint = saved(tmp_path, "pairs", cell="rnn", model="Seq2seq")
    result, Q = trace_checkpoint(checkpoint, "model.npz", "bob"), 3
    ids = [checkpoint.vocabulary.ids[token] for token in result.run.labels.tokens]
    steps, (*encoder, E, Wx, Wh, b, W, by) = len(ids) - 1, [p.astype(float) for p in checkpoint.model.params]
    layers = [encoder] * Q + [(E, Wx, Wh, b)] * (steps - Q)
    hs = [np.zeros((1, len(Wh)))]
    for (E, Wx, Wh, b), token in zip(layers, ids):
        hs.append(np.tanh(E[token] @ Wx + hs[-1] @ Wh + b))

    with open_page(result.html()) as page:
        assert page.locator("#step-weight :checked").text_content() == "decoder.Wh"
        assert page.locator("#model-chain .stage").all_text_contents() == ["← encoder", "decoder →"]
        ds, dWh = 0 * hs[0], 0 * Wh
        for t in reversed(range(steps)):
            chances = np.exp(hs[t + 1] @ W + by)
            dy = (chances / chances.sum() - np.eye(len(by))[ids[t + 1]]) @ W.T * (t >= Q)
            da = (dy + ds) * (1 - hs[t + 1] ** 2)
            if t == Q - 1:
                go(page, t, steps)
                assert page.text_content("#running-sum").startswith("No gradient reaches decoder.Wh through step 2")
                page.select_option("#step-weight", label="encoder.Wh")
                dWh = 0 * dWh
            dWh += hs[t].T @ da
            if t in (steps - 1, Q, Q - 1, 1):
                go(page, t, steps)
                check_worksheet(page, ds=ds, past=da @ layers[t][2].T, **({"dy": dy} if t >= Q else {}))
                check_running_sum(page, dWh)
            ds = da @ layers[t][2].T

        page.select_option("#triangle-weight", label="encoder.Wx")
        page.fill("#length", "2")  # a window of 3 steps: the first two answers reach 2 and 1 steps of the question
        coloured = page.evaluate("byId('triangle-chart').data[0].z.flat().filter((z) => z !== null).length")
        assert numbers(page.text_content("#triangle-readout"))[1] == coloured == 3


def test_attention_jumps_and_c_stops_at_the_decoder(open_page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    checkpoint = saved(tmp_path, "pairs", model="AttentionSeq2seq")
    model, result, Q = checkpoint.model, trace_checkpoint(checkpoint, "model.npz", "bob"), 3
    ids = np.array([[checkpoint.vocabulary.ids[token] for token in result.run.labels.tokens]])
    memory = model.encoder.forward(ids[:, :Q])
    scores = model.decoder.forward(ids[:, [Q]], memory)
    dmemory = model.decoder.backward(mg.softmax(scores) - np.eye(scores.shape[-1])[ids[0, Q + 1]])

    with open_page(result.html()) as page:
        page.evaluate("change", {"pathLoss": Q, "pathStep": 1})
        jumped = numbers(page.text_content("#path-readout").split("a gradient of norm")[1])[0]
        close(jumped, np.linalg.norm(dmemory[0, 1]), digits=3)
        assert page.locator("#path-chain .jump").count() == 1
        go(page, Q - 1, len(result.losses))
        check_worksheet(page, ds_c=np.zeros((1, 6)))
        assert "from the decoder" in page.text_content("#worksheet [data-key=dy]")
        assert page.locator("#model-chain .rail").first.locator(".arrow").nth(Q).text_content() == "0"
        assert "c = f × c_prev" in page.text_content("#cell-equations")


def test_the_squares_that_a_cut_keeps_add_up(open_page):
    triangle, (t, k) = traced(CASES["gru_cell"]).contributions(2), np.indices((T, T))
    with open_page(traced(CASES["gru_cell"]).html()) as page:
        page.select_option("#triangle-weight", label="b")
        for cut, kept in {"a window behind each loss": t - k < 2, "blocks": t // 2 == k // 2}.items():
            page.select_option("#cut", label=cut)
            page.fill("#length", "1")
            paths, count, element, *sums = numbers(page.text_content("#triangle-readout"))[:6]
            assert (paths, count) == (np.sum(k <= t), np.sum(kept & (k <= t)))
            values = triangle[:, :, int(element)]
            close(sums, [values.sum(), values.sum(), values[kept].sum()])
