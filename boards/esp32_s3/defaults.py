LED = None  # modules with this chip share no plain LED
I2C = {"i2c": 0, "sda": 8, "scl": 9}
I2S = {"sck": 12, "ws": 11, "sd": 13}
SPI = {"mosi": 11, "miso": 13, "cs": 10}
DEFAULTS = I2C | I2S | SPI | {"adc_pins": [1]}
