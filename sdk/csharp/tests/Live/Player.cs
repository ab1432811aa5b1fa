using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Threading;
using System.Threading.Tasks;

namespace Culvert.Tests.Live
{
    /// <summary>A copy of an event.</summary>
    internal sealed class Heard
    {
        public EventKind Kind;
        public string From;
        public byte[] Data;
        public Delivery Delivery;
        public PipeStream Stream;
        public CulvertException Error;
    }

    /// <summary>A client with one pipe, whose events a test waits for.</summary>
    internal sealed class Player : IDisposable
    {
        /// <summary>Only a failing test uses it up.</summary>
        public static readonly TimeSpan Patience = TimeSpan.FromSeconds(30);

        private readonly Queue<Heard> heard = new();

        public Player(CulvertClient client, Pipe pipe)
        {
            (Client, Pipe) = (client, pipe);
            pipe.Received += e => heard.Enqueue(new Heard { Kind = e.Kind, From = e.From, Data = e.Data.ToArray(), Delivery = e.Delivery, Stream = e.Stream, Error = e.Error });
        }

        public CulvertClient Client { get; }

        public Pipe Pipe { get; }

        public static async Task<Player> JoinAsync(string match, string name, ClientConfig config = null)
        {
            var client = new CulvertClient(config);
            return new Player(client, await client.JoinAsync(await Server.TicketAsync(match, name)));
        }

        public static async Task UntilAsync(Func<bool> holds, string what)
        {
            for (var waited = Stopwatch.StartNew(); !holds(); await Task.Delay(5))
            {
                Check.That(waited.Elapsed < Patience, $"gave up waiting until {what}");
            }
        }

        /// <summary>Skips events of other kinds, but fails at a gap or a close.</summary>
        public async Task<Heard> NextAsync(EventKind kind)
        {
            using var patience = new CancellationTokenSource(Patience);
            while (true)
            {
                while (heard.TryDequeue(out var next))
                {
                    if (next.Kind == kind)
                    {
                        return next;
                    }
                    Check.That(next.Kind is not (EventKind.Gap or EventKind.Closed), $"got {next.Kind} ({next.Error?.Message}), want {kind}");
                }
                Check.That(await Pipe.WaitAsync(patience.Token), "the pipe has closed");
                Pipe.Poll();
            }
        }

        public void Dispose() => Client.Dispose();
    }
}
