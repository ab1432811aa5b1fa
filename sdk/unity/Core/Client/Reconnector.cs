using System;
using System.Collections.Generic;
using System.Security.Cryptography;
using Culvert.Engine;
using Culvert.Wire;

namespace Culvert.Client
{
    /// <summary>Keeps a pipe joined: it joins, watches, and finds the next ticket. It ends by throwing why the pipe has closed.</summary>
    internal sealed partial class Reconnector
    {
        // The first bounds a join, whose caller is waiting to hear of a failure. The second, in seconds, lets in a crowd.
        private const int FirstJoinTries = 3, BusyPatience = 20;

        private readonly ConnectionPool pool;
        private readonly Membership membership;
        private readonly Func<Link, ITransport>? dial;
        private readonly Backoff backoff;
        private readonly byte[] nonce = new byte[Frame.NonceSize]; // the same for every try of one ticket
        private Ticket ticket;
        private string secret = "", lostRun = "";
        private bool renewed;

        // When the relay first turned the first join away, and how many tries of that failed for another reason.
        private double? busyAt;
        private int failedJoins;

        // The ticket's relay may be holding the membership, and the next join counts on it.
        private bool held, bySecret;
        private double? lostAt;
        private CulvertException? askFailure, ownerRefusal;

        /// <summary>The dial is for a player who hosts the pipe itself.</summary>
        public Reconnector(ConnectionPool pool, Membership membership, Ticket ticket, Func<Link, ITransport>? dial)
        {
            (this.pool, this.membership, this.ticket, this.dial) = (pool, membership, ticket, dial);
            backoff = new Backoff(membership.Loop.Random);
            Accept(new NextTicket(ticket, renewed: false));
        }

        private double Now => membership.Loop.Now;

        public IEnumerable<double> Run()
        {
            while (true)
            {
                var channel = Join();
                bool again = false;
                try
                {
                    foreach (double due in Watch(channel))
                    {
                        yield return due;
                    }
                    again = !channel.Cause!.Final && (!channel.Joined || NoteLoss(channel));
                }
                finally
                {
                    channel.End(Membership.Left());
                    channel.Connection.CloseChannel(channel, away: again && lostAt != null);
                    channel.Connection.Release();
                    if (!again)
                    {
                        Reserve(null);
                    }
                }
                var cause = again ? channel.Cause! : throw channel.Cause!;

                // These leave a relay holding the membership, if it is alive.
                held &= cause.Reason is Reasons.ConnectionLost or Reasons.Timeout or Reasons.SlowReceiver or Reasons.Unreachable or Reasons.Busy or Reasons.LimitReached;
                if (elsewhere != null)
                {
                    Accept(elsewhere);
                    continue;
                }
                foreach (double due in lostAt == null ? RetryFirstJoin(cause) : FindTicket(cause))
                {
                    yield return due;
                }
            }
        }

        private Channel Join()
        {
            Channel channel;
            try
            {
                channel = pool.Acquire(ticket, dial).OpenChannel(membership, renewed || bySecret);
            }
            finally
            {
                Reserve(null);
            }
            var join = channel.Begin(FrameType.Join).Number(Receiver.Window).Flags(renewed || bySecret, bySecret).Raw(nonce).Text(bySecret ? secret : ticket.Token);
            string signature = bySecret ? "" : ticket.Signature;
            if ((membership.Id | membership.Received | membership.Reliable.Broadcasts) != 0)
            {
                join.Text(signature).Number(membership.Id).Number(membership.Received).Number(membership.Reliable.Broadcasts);
            }
            else if (signature != "")
            {
                join.Text(signature);
            }
            join.End();
            return channel;
        }

        private void Accept(NextTicket next)
        {
            (held, bySecret) = (held && next.Ticket!.Run == ticket.Run, false);
            (ticket, renewed, ownerRefusal, elsewhere) = (next.Ticket!, next.Renewed, null, null);
            RandomNumberGenerator.Fill(nonce);
        }

        // Reports whether a channel that had joined is worth getting back, and if so tells the game.
        private bool NoteLoss(Channel channel)
        {
            if (!channel.Cause!.Temporary || membership.LeaveIsDue)
            {
                return false;
            }
            (secret, lostAt, lostRun) = (channel.RenewalSecret, Now, ticket.Run);
            (held, askFailure) = (channel.Resumes && ticket.Broker != "", null);
            backoff.Reset();
            membership.Announce(EventKind.Reconnecting, error: channel.Cause);
            return true;
        }

        private IEnumerable<double> RetryFirstJoin(CulvertException cause)
        {
            if (cause.Reason == Reasons.Busy)
            {
                busyAt ??= Now;
            }
            // A relay that is too busy cannot even refuse everyone, so its silence means the same.
            bool busy = busyAt != null && cause.Reason is Reasons.Busy or Reasons.Unreachable;
            bool last = busy ? Now - busyAt >= BusyPatience : ++failedJoins >= FirstJoinTries;

            // These say that a ticket was overtaken before its first use. A restarted relay has a new certificate.
            bool stale = !busy && cause.Reason is Reasons.TokenExpired or Reasons.WrongRelay or Reasons.Moved or Reasons.PinMismatch or Reasons.Unreachable;
            if (last || (stale ? pool.Config.NewTicket == null : !cause.Temporary))
            {
                throw cause;
            }
            for (double until = Now + backoff.Next(cause); Now < until;)
            {
                yield return until;
            }
            if (!stale)
            {
                yield break; // the same token and nonce will do, even if the relay has spent the token
            }
            using var request = new TicketRequest(pool, ticket, secret).FromGame();
            while (request.Answer == null)
            {
                yield return Loop.Never;
            }
            Accept(request.Answer.Error is not { } failure ? request.Answer
                : throw (request.Answer.Final ? failure : new(cause.Reason, $"{cause.Detail}; and asking for a new ticket: {failure.Message}", failure)));
        }

        private IEnumerable<double> FindTicket(CulvertException cause)
        {
            // These say that the owner of a pipe has restarted, or that the grant has run out.
            if (cause.Reason is Reasons.PinMismatch or Reasons.TokenInvalid or Reasons.TokenExpired)
            {
                ownerRefusal = cause;
            }
            double giveUpAt = lostAt!.Value + pool.Config.ReconnectTimeout.TotalSeconds;

            // A game that is loading a scene would only be thrown out again.
            while (cause.Reason == Reasons.SlowReceiver && membership.Inbox.IsFull)
            {
                yield return Now < giveUpAt ? giveUpAt : throw cause;
            }
            bool first = backoff.Tries == 0;
            double pause = Math.Max(backoff.AfterLoss(cause), Backoff.RetryAfter(askFailure));
            if (bySecret && backoff.Tries == 2)
            {
                pause = Backoff.RetryAfter(cause); // the relay has had its turn, and the broker has not been asked
            }
            for (; Now + pause <= giveUpAt; pause = backoff.Next(askFailure))
            {
                for (double until = Now + pause; Now < until;)
                {
                    yield return until;
                }
                bySecret = held;
                if (held && first)
                {
                    yield break;
                }
                using var request = Ask(cause.Reason);
                while (request.Answer == null && Now < giveUpAt)
                {
                    yield return giveUpAt;
                }
                if (request.Answer is not { } answer)
                {
                    break;
                }
                askFailure = answer.Final ? throw answer.Error! : answer.Error;
                if (askFailure == null)
                {
                    Accept(answer);
                }
                if (askFailure == null || held) // the relay needs no broker to take the pipe back
                {
                    yield break;
                }
            }
            throw new CulvertException(Reasons.Unreachable,
                $"could not rejoin within {pool.Config.ReconnectTimeout.TotalSeconds} s; the last failure was {(askFailure ?? cause).Message}", askFailure ?? cause);
        }

        private TicketRequest Ask(string loss)
        {
            var request = new TicketRequest(pool, ticket, secret);
            return ticket.Broker == "" ? request.ForOwner(loss, lostRun, ownerRefusal) : request.FromBroker(loss);
        }
    }
}
