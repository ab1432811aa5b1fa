using System;
using System.IO;
using System.Linq;
using System.Threading.Tasks;

namespace Culvert.Tests.Live
{
    /// <summary>C# players with each other, through a real relay.</summary>
    internal static class Players
    {
        public static async Task EveryDeliveryArrivesWithAndWithoutDatagrams()
        {
            using var alice = await Player.JoinAsync("deliveries", "alice");
            using var bob = await Player.JoinAsync("deliveries", "bob", new ClientConfig { SealedDatagrams = false });
            await alice.NextAsync(EventKind.Joined);
            await Player.UntilAsync(() => alice.Pipe.Stats.Sealed, "the sealed path is up");
            Check.That(!bob.Pipe.Stats.Sealed, "bob has a sealed path");
            foreach (var (delivery, size) in new[] { (Delivery.Unreliable, 1000), (Delivery.Sequenced, 0), (Delivery.Reliable, 1 << 20), (Delivery.Sequenced, 40_000) })
            {
                foreach (var (from, to) in new[] { (alice, bob), (bob, alice) })
                {
                    byte[] data = Noise(size);
                    from.Pipe.Send(data, delivery, to.Pipe.Self.Player);
                    var message = await to.NextAsync(EventKind.Message);
                    Check.That(message.From == from.Pipe.Self.Player && message.Delivery == delivery && message.Data.SequenceEqual(data), $"{delivery} of {size} differs");
                }
            }
            await alice.Pipe.LeaveAsync();
            Check.Equal(Reasons.Left, (await bob.NextAsync(EventKind.Left)).Error.Reason);
        }

        public static async Task AStreamCarriesBytesBothWays()
        {
            using var alice = await Player.JoinAsync("streams", "alice");
            using var bob = await Player.JoinAsync("streams", "bob");
            var opening = bob.Pipe.OpenStreamAsync("alice", "echo");
            using var offered = (await alice.NextAsync(EventKind.Stream)).Stream;
            offered.Accept();
            using var opened = await opening;
            byte[] data = Noise(8 << 20);
            using var echo = new MemoryStream();
            var copies = Task.WhenAll(offered.CopyToAsync(offered).ContinueWith(_ => offered.CloseWrite(), TaskScheduler.Default), opened.CopyToAsync(echo));
            await opened.WriteAsync(data);
            opened.CloseWrite();
            await copies;
            Check.That(echo.ToArray().SequenceEqual(data), "the echo differs");
        }

        private static byte[] Noise(int size)
        {
            byte[] data = new byte[size];
            new Random(size).NextBytes(data);
            return data;
        }
    }
}
