using System;
using System.IO;

namespace Culvert.Examples
{
    /// <summary>Broadcasts each line of standard input, without its ending.</summary>
    internal static class Lines
    {
        /// <summary>Blocks until the input ends. A muted member's lines are discarded, as its voice would be.</summary>
        public static void Send(Pipe pipe, Delivery delivery)
        {
            int limit = delivery == Delivery.Reliable ? 1 << 20 : 256 << 10;
            using var input = new BufferedStream(Console.OpenStandardInput());
            byte[] line = new byte[limit + "\r\n".Length];
            for (int number = 1; Read(input, line) is >= 0 and int size; number++)
            {
                if (size > limit)
                {
                    throw new CulvertException(Reasons.TooLarge, $"line {number} is over {limit} bytes, the limit of {delivery.ToString().ToLowerInvariant()} messages: split it");
                }
                try
                {
                    if (delivery == Delivery.Reliable)
                    {
                        pipe.BroadcastAsync(line.AsMemory(0, size)).GetAwaiter().GetResult(); // it waits while the backlog is full
                    }
                    else
                    {
                        pipe.Broadcast(line.AsSpan(0, size), delivery);
                    }
                }
                catch (CulvertException e) when (e.Reason == Reasons.NotPermitted)
                {
                    Printer.Note($"muted: line {number} was not sent");
                }
            }
        }

        // It gives the line's size, or -1 at the end of the input.
        private static int Read(Stream input, byte[] line)
        {
            int size = 0, next = 0;
            while (size < line.Length && (next = input.ReadByte()) is not (-1 or '\n'))
            {
                line[size++] = (byte)next;
            }
            return size == 0 ? (next == -1 ? -1 : 0) : line[size - 1] == '\r' ? size - 1 : size;
        }
    }
}
