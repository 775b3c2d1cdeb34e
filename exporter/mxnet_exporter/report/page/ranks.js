const gravestOf = (profile) => profile.diagnoses.find((one) => one.severity !== "info");

// A live page names a rank; a saved report may hold anything, and counts its profiles.
const linkToProfile = (profile, { served, profiles }, view = "overview") =>
  linkTo(view, served ? { rank: profile.live.rank } : { profile: profiles.indexOf(profile) + 1 });

function sideBySideCard(context) {
  const step = (profile) => mainPhase(profile) && mainPhase(profile).total_seconds / mainPhase(profile).steps;
  const now = (profile) => (profile.live?.state === "running" ? profile.live.history.at(-1) : null);
  const seconds = (rows) => (rows.length ? sum(rows.map((row) => row.total_seconds)) : null);
  const shares = (profile) => sharesOf(mainPhase(profile)?.parts ?? {});
  return tableCard(12, "Side by side", context.profiles, [
    textColumn("name", titleOf, (title, profile) => el("a", { href: linkToProfile(profile, context) }, title)),
    textColumn("state", (profile) => (profile.live ? stateOf(profile, context).text : profile.format)),
    numberColumn("steps", (profile) => mainPhase(profile)?.steps, count),
    meterColumn("mean step", step, duration),
    numberColumn("samples/s", (profile) => now(profile)?.samples_per_second, digits),
    numberColumn("inferences", (profile) => (profile.live?.serving ? sum(profile.models.map((one) => one.inferences)) : null), count),
    textColumn("time goes to", (profile) => [...shares(profile)].sort((a, b) => b[1] - a[1])[0]?.[0], (part, profile) => [splitBar(shares(profile)), part]),
    numberColumn("in operators", (profile) => (context.served ? null : seconds(profile.kernels) ?? seconds(profile.operators.filter((row) => row.kind !== "bookkeeping"))), duration),
    numberColumn("peak memory", (profile) => (profile.memory.length ? most(profile.memory.map((one) => one.peak_bytes)) : null), bytes),
    textColumn("first finding", (profile) => profile.diagnoses[0]?.text ?? profile.findings[0], (text, profile) => el("span", { class: profile.diagnoses.some(isAlarm) ? "alarm" : null }, text)),
  ], { keyOf: (profile) => linkToProfile(profile, context) });
}

const ranksView = (context) => [sideBySideCard(context)];
