"""Two Modbus RTU units on the port in argv[1], served and encoded by pymodbus."""
import asyncio
import sys

from pymodbus.constants import Endian
from pymodbus.datastore import ModbusSequentialDataBlock, ModbusServerContext, ModbusSlaveContext
from pymodbus.payload import BinaryPayloadBuilder
from pymodbus.server.async_io import ModbusSerialServer
from pymodbus.transaction import ModbusRtuFramer


def registers(kind, value, byteorder=Endian.Big, wordorder=Endian.Big):
    builder = BinaryPayloadBuilder(byteorder=byteorder, wordorder=wordorder)
    getattr(builder, "add_" + kind)(value)
    return builder.to_registers()


def unit(**tables):
    blocks = {name: ModbusSequentialDataBlock(0, tables.get(name, [0])) for name in ("co", "di", "hr", "ir")}
    return ModbusSlaveContext(zero_mode=True, **blocks)


meter = [0] * 74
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


async def main():
    units = {1: unit(ir=meter), 17: unit(co=[1, 0], di=[0] * 9 + [1], hr=holding)}
    server = ModbusSerialServer(ModbusServerContext(units, single=False), ModbusRtuFramer, port=sys.argv[1], baudrate=9600)
    await server.start()
    print("serving", flush=True)
    await asyncio.Event().wait()


asyncio.run(main())
