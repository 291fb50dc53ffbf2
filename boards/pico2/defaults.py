LED = "LED"
I2C = {"sda": 4, "scl": 5}
I2S = {"sck": 18, "ws": 19, "sd": 16}
SPI = {"mosi": 19, "miso": 16, "cs": 17}
DEFAULTS = I2C | I2S | SPI | {"adc_pins": [26]}
