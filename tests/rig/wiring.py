"""Parts wired to the emulated Pico's pins, for `Pico.wire`. They run in the emulator's process."""

from rp2040py.gpio_pin import GPIOPinState

from rig import chips, microphones

_HIGH = GPIOPinState.HIGH


def run_pio(mcu, blocks, steps_hz):
    """PIO is stepped only with an instruction or an alarm, so a sleeping core needs these."""
    mcu.pio = blocks
    alarm = mcu.clock.create_alarm(
        lambda: alarm.schedule(1e6 if blocks[0].stopped else 1e9 / steps_hz)
    )
    alarm.schedule(1000)


def i2s_pins(mcu, blocks, sck, ws, sd, early=False, **options):
    """It follows every edge. An `early` one changes SD as SCK rises, as an SPH0645."""
    microphone = microphones.I2sMicrophone(**options)
    side, bits, frame = 0, 0, (0, 0)

    def edge(state, _):
        nonlocal side, bits, frame
        if state == _HIGH and (now := int(mcu.gpio[ws].value == _HIGH)) != side:
            side = now
            frame = frame if side else microphone.frame()
            bits = frame[side]
        if (state == _HIGH) == early:
            mcu.gpio[sd].set_input_value(bool(bits & 1 << 31))
            bits <<= 1

    mcu.gpio[sck].add_listener(edge)
    run_pio(mcu, blocks, 128 * microphone.rate_hz)


def i2s_words(mcu, blocks, **options):
    """The same words, put straight into the state machine's FIFO, which is far quicker."""
    microphone, machine = microphones.I2sMicrophone(**options), blocks[0].machines[3]

    mcu.pio = blocks

    def deliver():
        alarm.schedule(2e9 / microphone.rate_hz if machine.enabled else 25_000)
        blocks[0].stopped = True  # before the program has pushed a word of its own
        if machine.enabled:
            for _ in range(2):
                machine.rx_fifo.push(microphone.frame()[machine.y & 1])
            mcu.dma.set_dreq(4 + 3)

    alarm = mcu.clock.create_alarm(deliver)
    alarm.schedule(1000)


def adxl345_pins(mcu, blocks, sck, mosi, miso, cs, rows, rate_hz, samples=None):
    """Mode 3: it reads MOSI as SCK rises, and changes MISO as SCK falls.

    After so many `samples` it is unplugged, and MISO stays high, as on an RP2350 with erratum E9.
    """
    chip = chips.Adxl345(lambda: mcu.clock.nanos / 1e9, chips.Recording(rows, rate_hz).at)
    port = chips.SpiPort(chip)
    received = sending = count = taken = 0

    def select(state, _):
        nonlocal count, taken
        taken, count = taken + (count == 7 * 8), 0
        port.select(state != GPIOPinState.LOW)

    def edge(state, _):
        nonlocal received, sending, count
        if not port.selected:
            return
        if state != _HIGH:
            sending = sending << 1 if count % 8 else port.send()
            mcu.gpio[miso].set_input_value(
                bool(sending & 128) or (samples is not None and taken >= samples)
            )
        else:
            received, count = (received << 1 | (mcu.gpio[mosi].value == _HIGH)) & 255, count + 1
            if count % 8 == 0:
                port.receive(received)

    mcu.gpio[cs].add_listener(select)
    mcu.gpio[sck].add_listener(edge)
    run_pio(mcu, blocks, 8e6)
