using System;
using System.Collections.Generic;
using System.Threading;
using System.Threading.Tasks;
using Culvert.Engine;
using Culvert.Net;

namespace Culvert.Tests.Scripted
{
    /// <summary>A clock that moves when it is told to, and a broker and connections whose far ends a test plays.</summary>
    internal sealed class FakeNetwork : INetwork
    {
        private double due = Loop.Never;

        public FakeNetwork() => Loop = new Loop(() => Now, at => due = Math.Min(due, at));

        public double Now { get; private set; } = 100;

        public Loop Loop { get; }

        public Workers Workers { get; } = new();

        public List<ScriptedConnection> Connections { get; } = new();

        public Func<SealedPath, IDatagrams>? Datagrams { get; set; }

        /// <summary>A run and a token, or a status and a code.</summary>
        public string[] BrokerAnswer { get; set; } = { "503", "unavailable" };

        public (string Path, string Bearer) LastRenewal { get; private set; } = ("", "");

        public static Ticket TicketFor(string run, string token, string pipe = "game") =>
            Ticket.Parse($"{{\"pipe\":\"{pipe}\",\"player\":\"alice\",\"token\":\"{token}\",\"broker\":\"scripted\",\"relay\":{{\"run\":\"{run}\"}}}}");

        /// <summary>Steps the loop only when it has asked to be, so that a missing alarm shows.</summary>
        public void Advance(double seconds)
        {
            double until = Now + seconds;
            for (int steps = 0; due <= until; steps++)
            {
                Check.That(steps < 1000 * (1 + seconds), "the loop is always due");
                (Now, due) = (Math.Max(Now, due), Loop.Never);
                Loop.Enter().Dispose();
            }
            Now = until;
        }

        public Func<Link, ITransport> DialerFor(Ticket ticket) => link =>
        {
            Connections.Add(new ScriptedConnection(this, link));
            return Connections[^1];
        };

        public Func<SealedPath, IDatagrams>? DatagramsFor(Ticket ticket, ITransport transport) => Datagrams;

        public Task<Json> PostAsync(Ticket ticket, string path, string bearer, CancellationToken cancel)
        {
            LastRenewal = (path, bearer);
            return int.TryParse(BrokerAnswer[0], out int status)
                ? Task.FromException<Json>(BrokerClient.Refusal(status, BrokerAnswer[1], "no", TimeSpan.Zero))
                : Task.FromResult(Json.Parse(TicketFor(BrokerAnswer[0], BrokerAnswer[1]).ToJson()));
        }

        public void Dispose() => Workers.Join();
    }
}
