using System;
using System.Collections.Generic;
using System.Linq;
using System.Text;
using System.Threading;
using System.Threading.Tasks;
using Culvert.Engine;
using Culvert.Net;

namespace Culvert.Tests.Hosting
{
    /// <summary>A real client in a party, with the network that leads it to the hub and a record of its events.</summary>
    internal sealed class Guest : INetwork
    {
        private readonly Party party;
        private Cable up, down;

        public Guest(Party party, string name) => (this.party, Name, Client) = (party, name, new CulvertClient(this, new ClientConfig()));

        public string Name { get; }

        public Loop Loop => party.Clock.Loop;

        public Workers Workers => party.Clock.Workers;

        public CulvertClient Client { get; }

        public Pipe Pipe { get; private set; }

        public Cable Up => up;

        public Cable Down => down;

        /// <summary>Whether its dials fail.</summary>
        public bool Offline { get; set; }

        public bool Polls { get; set; } = true;

        /// <summary>All but messages, as "Kind from reason".</summary>
        public List<string> Events { get; } = new();

        public List<(string From, Delivery Delivery, ulong Sequence, byte[] Data)> Messages { get; } = new();

        public List<PipeStream> Offers { get; } = new();

        public string Texts => string.Join(" ", Messages.Select(m => $"{m.From}:{Encoding.UTF8.GetString(m.Data)}"));

        public Guest Hold(Pipe pipe)
        {
            Pipe = pipe;
            pipe.Received += e =>
            {
                if (e.Kind == EventKind.Message)
                {
                    Messages.Add((e.From, e.Delivery, e.Sequence, e.Data.ToArray()));
                    return;
                }
                Events.Add(string.Join(" ", new[] { e.Kind.ToString(), e.From, e.Error?.Reason }.Where(word => !string.IsNullOrEmpty(word))));
                if (e.Stream != null)
                {
                    Offers.Add(e.Stream);
                }
            };
            return this;
        }

        public void Say(string text, Delivery delivery = Delivery.Reliable, params string[] to)
        {
            if (to.Length == 0)
            {
                Pipe.Broadcast(Encoding.UTF8.GetBytes(text), delivery);
            }
            else
            {
                Pipe.Send(Encoding.UTF8.GetBytes(text), delivery, to);
            }
        }

        public void Saw(string text) => Check.That(Events.Contains(text), $"{Name} saw no \"{text}\" in: {string.Join(", ", Events)}");

        public void SawNo(string kind) => Check.That(!Events.Exists(e => e.StartsWith(kind, StringComparison.Ordinal)), $"{Name} saw: {string.Join(", ", Events)}");

        public void Cut(double hubNoticesAfter = 0)
        {
            using (Loop.Enter())
            {
                up.Cut(hubNoticesAfter);
                down.Cut(0);
            }
        }

        public Func<Link, ITransport> DialerFor(Ticket ticket) => link =>
        {
            up = new Cable(Loop, party.Owner.Hub.Accept(Name, _ => down = new Cable(Loop, link)));
            if (Offline)
            {
                Cut();
            }
            return up;
        };

        public Func<SealedPath, IDatagrams> DatagramsFor(Ticket ticket, ITransport transport) => null;

        public Task<Json> PostAsync(Ticket ticket, string path, string bearer, CancellationToken cancel) => throw new InvalidOperationException("an owner has no broker");

        public void Dispose()
        {
        }
    }
}
