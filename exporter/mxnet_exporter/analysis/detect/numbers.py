"""Every number that the detector goes by, with its reason. Times are seconds."""

# How slow is slow. The two shares are of `slowdown_factor`.
SLOW_SHARE = 0.5  # from here calls are slow, so that noise cannot pull a true fault under the bar
GRAVE_SHARE = 0.65  # a verdict needs this much
LENIENCE = 0.6  # of the first bar: what stands ends only well under it
LEAST_LOSS_SHARE = 0.04  # of the work. A 10x in 1% of it loses twice that.
LEAST_LOSS = 0.00005  # in a step; cold caches cost that much
LEAST_LOSS_A_SECOND = 0.001

# Baselines.
SAMPLES = 5  # their median survives two bad ones
HEADROOM = 1.25  # a baseline never rises, and falls to this much over a faster level, which may have been luck
LARGER_INPUT = 2.5  # times the usual one. Below it, even quadratic work stays under a verdict's bar.
RARE = 0.05  # of the steps have an input that is rare
STEPS_UNTIL_A_NETWORK_IS_NEW = 150  # a GAN's networks take turns sooner than that

# Lasting faults.
PATIENCE = 9.0  # a neighbour's burst or a checkpoint is over sooner
FEWEST_READINGS = 3  # for a job whose steps take seconds
SIDE_EFFECT = 0.5  # of another operator's loss. Casts come with float64.
UNSEEN = 120.0  # a layer that has not run for so long, while its phase did, is slow no more

# Spikes.
LARGE_SPIKE = 0.004  # page faults and interrupts seldom cost as much
LARGE_SPIKES = 3  # two may be chance
RIVALS = 2  # other operators with such spikes. One may have a fault of its own; two speak of the machine.
FREQUENT_SPIKES, FREQUENT_STEPS = 10, 40  # so many lesser ones, each within so many steps of the last
BUSY = 0.125  # of waiting for a core in a second. Past it, spikes whose stalls are unknown may all be stalls.
QUIET = 600.0  # rivals count for so long, and a verdict outlasts its last spike by as much

# The whole step. Each block scores the logarithm of its ratio over DRIFT.
WARM_UP_STEPS = 5  # they allocate and compile
BLOCK = 2.0  # long enough to even out a loop that waits for the engine only now and then
REFERENCE = 30.0  # of each input's steps make its baseline
DRIFT = 1.4  # just under the 1.5x that is worth a warning
STEEPEST = 3.0  # a block counts as no slower or faster than this, so that one pause proves nothing
DRIFT_SCORE = 7.0  # 20 s at 3x, or 40 s at 2x
MACHINE_SWING = 1.8  # a shared machine's own speed moves all operators by up to this
GROWING_INPUTS = 4  # new largest inputs in a row. A schedule of image sizes seldom has so many.
STARVED = 0.25  # of its time without a core, over what it was, and the job is called starved
