"""Modbus units, served and encoded by pymodbus.

argv[1] is a serial port, tcp://HOST:PORT or rtuovertcp://HOST:PORT.
"""
import asyncio
import sys

from pymodbus.constants import Endian
from pymodbus.datastore import ModbusSequentialDataBlock, ModbusServerContext, ModbusSlaveContext
from pymodbus.payload import BinaryPayloadBuilder
from pymodbus.server.async_io import ModbusSerialServer, ModbusTcpServer
from pymodbus.transaction import ModbusRtuFramer, ModbusSocketFramer


def registers(kind, value, byteorder=Endian.Big, wordorder=Endian.Big):
    builder = BinaryPayloadBuilder(byteorder=byteorder, wordorder=wordorder)
    getattr(builder, "add_" + kind)(value)
    return builder.to_registers()


def unit(**tables):
    blocks = {name: ModbusSequentialDataBlock(0, tables.get(name, [0])) for name in ("co", "di", "hr", "ir")}
    return ModbusSlaveContext(zero_mode=True, **blocks)


meter = [0] * 344
for address, value in {0: 230.5, 6: 1.25, 12: 288.1, 72: 1234.56}.items():
    meter[address : address + 2] = registers("32bit_float", value)

holding = (
    registers("16bit_int", -101)  # 0
    + registers("32bit_float", 123456.0)  # 1
    + registers("32bit_float", 123456.0, wordorder=Endian.Little)  # 3
    + registers("32bit_float", 123456.0, byteorder=Endian.Little)  # 5
    + registers("32bit_float", 123456.0, Endian.Little, Endian.Little)  # 7
    + registers("64bit_uint", 2**64 - 2, wordorder=Endian.Little)  # 9
    + registers("64bit_float", -1.5)  # 13
    + registers("string", "SN-42\0")  # 17
    + [0b100]  # 20
    + registers("32bit_int", -70000)  # 21
)


def table(size, values, **order):
    """values maps an address to a type and a value."""
    words = [0] * size
    for address, (kind, value) in values.items():
        encoded = registers(kind, value, **order)
        words[address : address + len(encoded)] = encoded
    return words


def model(number, length, values):
    """Addresses count from the model's id, as in the standard's tables."""
    return table(length + 2, {0: (U16, number), 1: (U16, length), **values})


U16, I16, U32, I32, F32 = "16bit_uint", "16bit_int", "32bit_uint", "32bit_int", "32bit_float"
marker, end = [0] * 40000 + registers("string", "SunS"), [0xFFFF, 0]
identity = model(1, 65, {2: ("string", "Acme"), 18: ("string", "Sun 5k")})

integers = model(103, 50, {
    2: (U16, 1234), 3: (U16, 411), 4: (U16, 0xFFFF), 5: (U16, 0xFFFF), 6: (I16, -2), 10: (U16, 2301), 11: (U16, 2302), 12: (U16, 2303),
    13: (I16, -1), 14: (I16, 283), 15: (I16, 1), 16: (U16, 4998), 17: (I16, -2), 24: (U32, 4210500), 31: (I16, -32768), 38: (U16, 4),
}) + identity + model(203, 105, {16: (I16, 50), 18: (I16, -1200), 22: (I16, 0), 46: (U32, 15), 54: (I16, 3)})
floats = model(111, 60, {22: (F32, 2830.5), 24: (F32, float("nan")), 32: (F32, 4210500), 48: (U16, 4)}) + model(213, 124, {28: (F32, -7.5), 68: (F32, 1500)})

sdm630 = table(344, {4: (F32, 229.5), 52: (F32, -812.5), 74: (F32, 77.25)})
em340 = table(80, {0: (I32, 2305), 12: (I32, 0x7FFFFFFF), 40: (I32, -8125), 51: (I16, 500), 52: (I32, 421050)}, wordorder=Endian.Little)
huawei = table(37200, {32080: (I32, 2830), 32085: (U16, 4998), 32106: (U32, 421050), 37113: (I32, 1200), 37121: (I32, 1500)})
sma_at_night = table(30900, {30513: ("64bit_uint", 4210500), 30775: (I32, -(2**31)), 30803: (U32, 2**32 - 1)})


async def main():
    context = ModbusServerContext({
        1: unit(ir=meter), 2: unit(ir=sdm630), 3: unit(hr=sma_at_night, ir=sma_at_night), 4: unit(ir=em340), 5: unit(hr=huawei),
        17: unit(co=[1, 0], di=[0] * 9 + [1], hr=holding),
        126: unit(hr=marker + identity + integers + end), 127: unit(hr=marker + identity + floats + end),
    }, single=False)
    scheme, _, address = sys.argv[1].partition("://")
    if address:
        host, port = address.split(":")
        framer = ModbusSocketFramer if scheme == "tcp" else ModbusRtuFramer
        # An earlier test may have left the port in TIME_WAIT.
        server = ModbusTcpServer(context, framer, address=(host, int(port)), allow_reuse_address=True)
        serving = asyncio.create_task(server.serve_forever())
        await server.serving
    else:
        server = ModbusSerialServer(context, ModbusRtuFramer, port=sys.argv[1], baudrate=9600)
        await server.start()
    print("serving", flush=True)
    await asyncio.Event().wait()


asyncio.run(main())
