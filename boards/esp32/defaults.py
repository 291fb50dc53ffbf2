LED = 2
I2C = {"i2c": 0, "sda": 21, "scl": 22}
I2S = {"sck": 18, "ws": 19, "sd": 23}
SPI = {"mosi": 23, "miso": 19, "cs": 5}
DEFAULTS = I2C | I2S | SPI | {"adc_pins": [34]}
