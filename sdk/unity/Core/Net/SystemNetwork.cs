using System;
using System.Collections.Generic;
using System.Linq;
using System.Net;
using System.Threading;
using System.Threading.Tasks;
using Culvert.Engine;

namespace Culvert.Net
{
    /// <summary>All that a client's state machines need from outside. Tests supply one with a fake clock.</summary>
    internal interface INetwork : IDisposable
    {
        Loop Loop { get; }

        Workers Workers { get; }

        /// <summary>Checks that the ticket has a way in, and returns what dials it.</summary>
        Func<Link, ITransport> DialerFor(Ticket ticket);

        /// <summary>Returns what opens a socket to the relay's UDP port, or null if the ticket names none.</summary>
        Func<SealedPath, IDatagrams>? DatagramsFor(Ticket ticket, ITransport transport);

        /// <summary>Calls the broker that the ticket names. It returns at once.</summary>
        Task<Json> PostAsync(Ticket ticket, string path, string bearer, CancellationToken cancel);
    }

    /// <summary>The machine's clock, sockets and threads.</summary>
    internal sealed class SystemNetwork : INetwork
    {
        private static readonly TimeSpan RenewTimeout = TimeSpan.FromSeconds(5);

        private readonly Alarm alarm = new();
        private readonly Dictionary<(string Url, string Pin), BrokerClient> brokers = new();

        public SystemNetwork()
        {
            Loop = new Loop(alarm.Now, alarm.Set);
            Workers.StartThread("Culvert timers", () => alarm.Run(Loop));
        }

        public Loop Loop { get; }

        public Workers Workers { get; } = new();

        public Func<Link, ITransport> DialerFor(Ticket ticket)
        {
            var dialer = new WebSocketDialer(ticket);
            return link => new WebSocketTransport(Loop, Workers, link, serving: false, dialer.DialAsync);
        }

        public Func<SealedPath, IDatagrams>? DatagramsFor(Ticket ticket, ITransport transport)
        {
            var ports = ticket.Endpoints("quic").Select(endpoint => endpoint.Url).Where(url => url.Port > 0).ToList();
            if (ports.Count == 0 || transport is not WebSocketTransport { Connection: { } stream })
            {
                return null;
            }
            // The address that the stream has reached is known to work, which the host's others are not.
            async Task<IPEndPoint> ResolveAsync(CancellationToken cancel) => ports.Find(url => url.IdnHost == stream.Url.IdnHost) is { } same
                ? new IPEndPoint(stream.Address, same.Port)
                : new IPEndPoint((await Dialer.ResolveAsync(ports[0].IdnHost, cancel).ConfigureAwait(false))[0], ports[0].Port);
            return path => new UdpSocket(Loop, Workers, path, ResolveAsync);
        }

        public Task<Json> PostAsync(Ticket ticket, string path, string bearer, CancellationToken cancel) =>
            Workers.Track(Task.Run(() => BrokerOf(ticket).CallAsync("POST", path, bearer, null, cancel), cancel));

        /// <summary>Blocks until every thread has ended. The loop's machines must have finished.</summary>
        public void Dispose()
        {
            alarm.Stop();
            Workers.Join();
            lock (brokers)
            {
                foreach (var broker in brokers.Values)
                {
                    broker.Dispose();
                }
            }
        }

        private BrokerClient BrokerOf(Ticket ticket)
        {
            var key = (ticket.Broker, ticket.BrokerPin);
            try
            {
                lock (brokers)
                {
                    // A ticket names an http:// broker only by its operator's choice.
                    return brokers.TryGetValue(key, out var broker)
                        ? broker
                        : brokers[key] = new BrokerClient(ticket.Broker, ticket.BrokerPin, allowPlaintext: true) { Timeout = RenewTimeout };
                }
            }
            catch (ArgumentException e)
            {
                throw new CulvertException(Reasons.TicketInvalid, $"the ticket's \"broker\" cannot be used: {e.Message}", e);
            }
        }
    }
}
