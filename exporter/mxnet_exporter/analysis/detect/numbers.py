"""Every number that the detector goes by, with its reason. Times are seconds."""

# One call. The two shares are of `slowdown_factor`.
SLOW_SHARE = 0.5  # from here a call is slow, so that noise cannot pull a true fault under the bar
GRAVE_SHARE = 0.65  # a verdict needs this much: page faults alone can hold a small operator at 5x
LEAST_LOSS_SHARE = 0.04  # of a step's work. A 10x in 1% of it loses twice that.
LEAST_LOSS = 0.0002  # an interrupt or a cold cache costs less
FRESH_BYTE = 1e-9  # page faults take up to 4 µs for 4 KiB, and fall on other calls as malloc's heap shifts
LENIENCE = 0.6  # of a bar: what stands ends only well under it, and starvation excuses only this share of its stretch

# Baselines.
WARM_UP_STEPS = 5  # they allocate and compile
SAMPLES = 5  # their median survives two stalls, and a dear job can afford to have them traced
HEADROOM = 1.25  # a baseline never rises, and falls to this much over a faster level, which may have been luck
LARGER_INPUT = 2.5  # times the usual one. Below it, even quadratic work stays under a verdict's bar.
ORDINARY_STEPS = 50  # whatever inputs are common in these first steps are the job's own range of them
STEPS_UNTIL_A_NETWORK_IS_NEW = 150  # a GAN's networks take turns sooner than that

# A lasting fault. A slow step scores 1, one that stalls may explain takes 1 off, and a normal one takes 2 off.
LASTING_SCORE = (
    5  # a dear job can afford no more traced steps at once; it stands until the score, at most four times this, is gone
)
STALL_RATIO = 80  # a lost time slice makes a tiny call this slow, and on a starved machine the same one each step
OVERLOADED = 0.6  # of its time without a core, which one rival cannot cause. Stalls then fall into step with the loop.
STALL_TURNS = 2  # that a call may then wait, each for a time slice of every rival. One leaves false verdicts.
PATIENCE = 10.0  # a neighbour's burst or a checkpoint is over sooner
UNSEEN = 120.0  # an operator that has not run for so long, while others did, is slow no more

# Spikes.
RARE_SPIKES = 3  # two may be chance
LONGEST_HICCUP = 0.004  # one time slice. A lesser spike proves nothing by itself.
FREQUENT_STEPS = 150  # so lesser ones count only within this many traced steps
LEAST_SHARE = 0.1  # of the stalls that any operator is expected to get: some call is always the first after a wait
CHANCE = 1e-5  # that stalls, striking at random, would fall so often on one operator
STUMBLES = 0.02  # of all steps may be slow, beyond twice the usual share, before spikes are looked for
QUIET = 600.0  # spikes of other operators count against one for so long, and a verdict outlasts its last by as much

# The whole step. Each block scores the logarithm of its ratio over DRIFT.
BLOCK = 2.0  # long enough to even out a loop that waits for the engine only now and then
REFERENCE = 30.0  # of each input's steps make its baseline
DRIFT = 1.4  # just under the 1.5x that is worth a warning
STEEPEST = 3.0  # a block counts as no slower or faster than this, so that one pause proves nothing
DRIFT_SCORE = 7.0  # 20 s at 3x, or 40 s at 2x. It is doubled while the cause is in doubt.
MACHINE_SWING = 1.8  # a shared machine's own speed moves all operators by up to this
GROWING_INPUTS = 4  # new largest inputs in a row. A schedule of image sizes seldom has so many.
STARVED = 0.25  # of its time without a core, over what it was, and the engine is called starved
