function comparisonCards(comparison, index) {
  const { differences, phases, layers, changes, warnings } = comparison;
  const signed = (seconds) => (seconds > 0 ? "+" : "") + duration(seconds);
  const remark = (row, isInOld, isInNew) => (!isInOld ? " (new)" : !isInNew ? " (gone)" : "") + (row.regression ? " (regression)" : "");
  const added = (heading) => meterColumn(heading, (row) => row.added_seconds, signed, (row) => (row.added_seconds > 0 ? "slow" : warnings.length ? null : "faster"));
  const oldAndNew = (what, field, show) => ["old", "new"].map((side) => numberColumn(`${side} ${what}`, (row) => row[`${side}_${field}`], show));
  const title = `${comparison.new} against ${comparison.old}`;
  return el(Fragment, { key: index },
    card(12, title,
      differences.length > 0 && el(Table, {
        rows: differences, keyOf: (row) => row.what,
        columns: [textColumn("what differs", (row) => row.what), ...["old", "new"].map((side) => textColumn(side, (row) => row[side] ?? "(not set)"))],
      }),
      el("p", { class: comparison.regression ? "alarm" : null }, comparison.text),
      warnings.map((text) => el("p", { class: "grave" }, text))),
    tableCard(12, "Steps", phases, [
      textColumn("phase", (row) => row.phase + (row.regression ? " (regression)" : row.is_beyond_noise ? "" : " (within noise)")),
      ...oldAndNew("step", "seconds", duration),
      ...oldAndNew("warm-up", "warm_up_seconds", duration),
    ], { keyOf: (row) => row.phase }),
    tableCard(12, "Layers and parts, per step", layers, [
      textColumn("layer", (row) => row.name + remark(row, row.old_seconds != null, row.new_seconds != null)),
      fieldColumn("operator"),
      added("change"),
      ...oldAndNew("time", "seconds", duration),
    ], { first: 10, keyOf: (row) => `${row.name} ${row.operator}` }),
    tableCard(12, "Operators", changes, [
      textColumn("operator", (row) => row.name + remark(row, row.old_calls, row.new_calls)),
      added("change in all"),
      ...oldAndNew("call", "seconds", duration),
      numberColumn("ratio", (row) => row.ratio, (ratio) => `${ratio.toFixed(2)}x`),
      ...oldAndNew("calls", "calls", count),
    ], { keyOf: (row) => row.name }));
}

const comparisonView = ({ report }) => report.comparisons.map(comparisonCards);
