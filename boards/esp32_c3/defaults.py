LED = None  # modules with this chip share no plain LED
I2C = {"i2c": 0, "sda": 6, "scl": 7}
I2S = {"sck": 4, "ws": 5, "sd": 3}
SPI = {"mosi": 5, "miso": 3, "cs": 10}
DEFAULTS = I2C | I2S | SPI | {"adc_pins": [0]}
